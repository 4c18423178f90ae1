"""transformers' models, files, Trainer and pipelines, and accelerate's training and offloading."""

import accelerate
import numpy as np
import torch
import transformers
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset
from transformers import AutoModelForImageClassification as AutoModel

from programs.support import compared, gradients, randn, seeded, small_cnn, stripes


def resnet_config(**options):
    return transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], layer_type="basic", **options
    )


def resnet():
    return seeded(transformers.ResNetForImageClassification(resnet_config(num_labels=3)))


@compared
def loading_with_a_dtype_or_a_device_map():
    resnet().save_pretrained("model", max_shard_size="4KB")
    images = stripes(3, 16)[0]
    half = AutoModel.from_pretrained("model", dtype=torch.bfloat16)
    places = {"resnet": "disk", "classifier": "cpu"}
    offloaded = AutoModel.from_pretrained("model", device_map=places, offload_folder="offload")
    new_head = AutoModel.from_pretrained("model", num_labels=5, ignore_mismatched_sizes=True)
    return (
        AutoModel.from_pretrained("model")(images).logits,
        {name: each.float() for name, each in half.state_dict().items()},
        offloaded(images).logits,
        [each.is_meta for each in offloaded.parameters()],
        list(new_head(images).logits.shape),
    )


@compared(tolerance=1e-3)
def trainer_that_resumes():
    samples = [{"pixel_values": x, "labels": int(y)} for x, y in zip(*stripes(6, 16), strict=True)]
    options = {"max_steps": 4, "save_steps": 2, "learning_rate": 0.01, "optim": "sgd"}
    arguments = transformers.TrainingArguments("run", report_to="none", use_cpu=True, **options)
    first, second = (transformers.Trainer(resnet(), arguments, None, samples) for _ in range(2))
    loss = first.train().training_loss
    second.train(resume_from_checkpoint="run/checkpoint-2")
    return loss, first.predict(samples).predictions, second.predict(samples).predictions


@compared(tolerance=1e-3)
def pipeline_with_an_image_processor():
    pixels = np.random.default_rng(0).integers(0, 256, (24, 40, 3), dtype=np.uint8)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 16})
    classify = transformers.pipeline(
        "image-classification", resnet().eval(), image_processor=processor
    )
    return classify(Image.fromarray(pixels))


@compared
def speech_model_with_weight_norm_and_attention():
    config = transformers.Wav2Vec2Config(
        **{"conv_dim": [8], "conv_stride": [4], "conv_kernel": [8], "num_conv_pos_embeddings": 4},
        **{"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
        **{"intermediate_size": 16, "num_conv_pos_embedding_groups": 2},
    )
    seeded(transformers.Wav2Vec2ForCTC(config)).save_pretrained("speech")
    model = transformers.Wav2Vec2ForCTC.from_pretrained("speech")
    loss = model(randn(2, 80), labels=torch.tensor([[1, 2, 3], [4, 4, -100]])).loss
    loss.backward()
    return loss, gradients(model.lm_head), gradients(model.wav2vec2.encoder.pos_conv_embed)


@compared
def assertions_for_the_compiler():
    from transformers.utils import torch_compilable_check

    outcomes = []
    for condition in (True, False, torch.ones(2) > 0, torch.arange(2) > 0):
        try:
            outcomes.append(str(torch_compilable_check(condition, "why", IndexError)))
        except IndexError as error:
            outcomes.append(str(error))
    return outcomes


@compared
def accelerator_with_accumulation():
    accelerator, model = accelerate.Accelerator(gradient_accumulation_steps=2), small_cnn()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    loader = DataLoader(TensorDataset(*stripes(12)), 3)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for images, labels in loader:
        with accelerator.accumulate(model):
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
            optimizer.step()
            optimizer.zero_grad()
    accelerator.save_state("state")
    torch.nn.init.zeros_(model[0].weight)
    accelerator.load_state("state")
    return model.state_dict()


@compared
def empty_weights_filled_from_a_file():
    torch.save(small_cnn().state_dict(), "weights.bin")
    with accelerate.init_empty_weights():
        model = small_cnn().eval()
    were_meta = [each.is_meta for each in model.state_dict().values()]
    model = accelerate.load_checkpoint_and_dispatch(model, "weights.bin", device_map="auto")
    return were_meta, model(stripes(3)[0])
