"""Arguments that fit, for the functions whose rules are too strict to be met by chance.

A tensor is a dtype and a shape. The fuzzer starts from these, and varies them as it does any other.
"""

IMAGES, INDICES = ("F32", 2, 2, 2, 2), ("I64", 2)
REGIONS = {"input": ("F32", 2, 2, 4, 4), "boxes": ("F32", 2, 5), "output_size": [2, 2]}

FITTING = {
    "tl_addmv": {"input": ("F32", 2), "mat": ("F32", 2, 3), "vec": ("F32", 3)},
    "tl_affine_grid": {"theta": ("F32", 2, 2, 3), "size": [2, 2, 3, 3]},
    "tl_conv_input_grad": {"input_size": [2, 2, 3, 3], "weight": IMAGES, "grad_output": IMAGES},
    "tl_conv_weight_grad": {"input": IMAGES, "weight_size": [2, 2, 1, 1], "grad_output": IMAGES},
    "tl_cosine_embedding_loss": {"input1": ("F32", 2, 3), "target": ("F32", 2)},
    "tl_ctc_loss": {
        "log_probs": ("F32", 5, 2, 3),
        "targets": ("I64", 2, 2),
        "input_lengths": [5, 4],
        "target_lengths": [2, 1],
    },
    "tl_deform_conv2d": {"input": IMAGES, "offset": ("F32", 2, 8, 1, 1), "weight": IMAGES},
    "tl_embedding": {"input": INDICES, "weight": ("F32", 3, 2)},
    "tl_matrix_norm": {"dim": [-2, -1]},
    "tl_matrix_norm_named": {"dim": [-2, -1]},
    "tl_max_unpool2d": {"input": IMAGES, "kernel_size": [2], "output_size": [4, 4]},
    "tl_max_unpool3d": {"input": IMAGES, "kernel_size": [2], "output_size": [4, 4, 4]},
    "tl_multi_margin_loss": {"input": ("F32", 2, 3), "target": INDICES},
    "tl_nms": {"boxes": ("F32", 3, 4), "scores": ("F32", 3)},
    "tl_permute": {"dims": [1, 0]},
    "tl_reshape": {"shape": [2, -1]},
    "tl_roi_align": REGIONS,
    "tl_roi_pool": REGIONS,
    "tl_set_rng_state": {"new_state": ("U8", 16)},
}
