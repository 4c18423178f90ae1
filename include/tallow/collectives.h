/* Communication between processes, on MPI. Start the program with `mpirun -n N`.
 *
 * The members of a group make the same collective calls in the same order, with tensors of the same
 * shape and dtype but of any strides and device. A rank is a position in the group at hand; errors
 * name ranks by their position in the whole job.
 *
 * A disagreement, a timeout or a failed backward pass on any rank breaks the job: every wait on
 * every rank then fails with that error, and the processes leave by MPI_Abort when they exit. */
#ifndef TALLOW_COLLECTIVES_H
#define TALLOW_COLLECTIVES_H

#include <tallow/error.h>

/* Groups */

/** Processes that communicate with each other. A reference-counted handle. */
typedef struct tl_group tl_group;

/** Options of a new group. */
typedef struct {
    /** The seconds that one wait may last. Else those of the parent group, or 1800. */
    tl_optional_real timeout;
    /** Sends CUDA tensors through the host's memory and MPI, and not through NCCL. */
    bool without_nccl;
    int64_t reserved[4];
} tl_group_options;

/** A group of all the processes that were started together; of one, without a launcher. Each of
 * them calls this. Starts MPI unless the program has, and fails with TL_ERR_BACKEND, and what to
 * install, if there is none. */
TL_API tl_group *tl_dist_join(const tl_group_options *options);

/** A group of these ranks of `parent`, numbered in the order given; of all, if the list is empty.
 * Every member of `parent` calls this. One that is left out gets a group where its rank is -1. */
TL_API tl_group *tl_dist_subgroup(tl_group *parent, tl_ints ranks, const tl_group_options *options);

/** Tells the other members that this one will make no more calls, so that a wait for it fails at
 * once. Freeing the group, or exiting, does the same. */
TL_API void tl_dist_leave(tl_group *group);

/** This process's position in the group, and the number of members. */
TL_API int tl_dist_rank(const tl_group *group);
TL_API int tl_dist_size(const tl_group *group);

/** Returns when every member has called it. */
TL_API tl_status tl_dist_barrier(tl_group *group);

/** How the members' values become one. */
typedef enum {
    TL_COMBINE_SUM,
    TL_COMBINE_AVERAGE, /**< For floating point. */
    TL_COMBINE_PRODUCT,
    TL_COMBINE_MIN,
    TL_COMBINE_MAX,
    TL_COMBINE_AND, /**< This and the next two are bitwise, for integers and bool. */
    TL_COMBINE_OR,
    TL_COMBINE_XOR,
} tl_combiner;

/* Differentiable communication. These wait, and return new tensors.
 *
 * The ranks' backward passes together differentiate the sum of their losses. If one rank's input
 * requires grad, so does every rank's result, and each must run a backward pass through it. All
 * can be differentiated to any order, if the ranks' passes agree on `create_graph`. */

/** The combination of all members' inputs, on each of them. */
TL_API tl_tensor *tl_dist_all_reduce(tl_group *group, tl_tensor *input, tl_combiner combiner);

/** The combination on `root`, and zeros elsewhere. */
TL_API tl_tensor *tl_dist_reduce(tl_group *group, tl_tensor *input, int root, tl_combiner combiner);

/** The values of the input on `root`. The other inputs give only a shape, dtype and device. */
TL_API tl_tensor *tl_dist_broadcast(tl_group *group, tl_tensor *input, int root);

/** The inputs of all ranks, stacked along a new first dimension. */
TL_API tl_tensor *tl_dist_all_gather(tl_group *group, tl_tensor *input);

/** A receive may be from TL_ANY_RANK. Tags run from 0 to TL_MAX_TAG. */
enum { TL_ANY_RANK = -1, TL_MAX_TAG = (1 << 20) - 1 };

/** Returns a token: a zero, whose backward pass waits for the gradient that the receiver finds and
 * carries it on to `input`. Call backward on it, or add it to a loss. No gradient comes, and the
 * wait ends, if the receiver frees the tensor and its history unused. */
TL_API tl_tensor *tl_dist_send(tl_group *group, tl_tensor *input, int to, int tag);

/** The next tensor that `from` sends with this tag, on `device`; NULL is the CPU. A backward pass
 * that reaches it always sends its gradient back, even one that is limited to other inputs. */
TL_API tl_tensor *tl_dist_recv(tl_group *group, int from, int tag, const tl_device *device);

/* Communication in place. These return at once, and record no history.
 *
 * Leave the tensors alone until the work is done. To block, write
 * tl_work_wait(tl_dist_start_all_reduce(...)). */

/** The future of one such call. Releasing it does not stop the call. */
typedef struct tl_work tl_work;

/** tl_dist_barrier(), and a tl_dist_all_reduce() that overwrites `tensor`. */
TL_API tl_work *tl_dist_start_barrier(tl_group *group);
TL_API tl_work *tl_dist_start_all_reduce(tl_group *group, tl_tensor *tensor, tl_combiner combiner);

/** Only the tensor on `root` changes. */
TL_API tl_work *tl_dist_start_reduce(tl_group *group, tl_tensor *tensor, int root,
                                     tl_combiner combiner);
TL_API tl_work *tl_dist_start_broadcast(tl_group *group, tl_tensor *tensor, int root);

/** `output` has the shape of the inputs stacked, or joined, along the first dimension. */
TL_API tl_work *tl_dist_start_all_gather(tl_group *group, tl_tensor *output, tl_tensor *input);
TL_API tl_work *tl_dist_start_send(tl_group *group, tl_tensor *tensor, int to, int tag);

/** `tensor` has the shape and dtype of what is sent. */
TL_API tl_work *tl_dist_start_recv(tl_group *group, tl_tensor *tensor, int from, int tag);

/** Waits for the end, for no longer than the group's timeout. */
TL_API tl_status tl_work_wait(tl_work *work);

/** The same with a timeout of its own. */
TL_API tl_status tl_work_wait_within(tl_work *work, double seconds);

/** Whether tl_work_wait() would return at once. If so, the tensors hold their results. */
TL_API bool tl_work_done(tl_work *work);

/** The rank that a finished receive came from. */
TL_API int tl_work_sender(const tl_work *work);

/* Errors that cross ranks */

/** What broke the job. It travels as text. Later releases may add fields at the end. */
typedef struct {
    int rank; /**< Where it happened, or was noticed. */
    tl_status kind;
    int error_number;
    /** The exception's built-in type; "DistError" if communication failed; else "". */
    const char *type;
    const char *message;
    const char *details; /**< The traceback, and the notes. */
} tl_job_failure;

/** The failure behind `error`, if that is the error of a broken job; else NULL. Borrowed from
 * `error`. */
TL_API const tl_job_failure *tl_dist_failure_of(const tl_error *error);

/** Breaks the job, and makes `error` that of every rank. A failed backward pass does this itself.
 * Does nothing in a job of one process, or in one that is broken already. */
TL_API void tl_dist_report_error(const tl_error *error);

#endif
