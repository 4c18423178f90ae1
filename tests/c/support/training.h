/* A tiny convolutional network in float64, and the steps that train it. */
#ifndef TALLOW_TESTS_TRAINING_H
#define TALLOW_TESTS_TRAINING_H

#include <tallow/tallow.h>

typedef struct {
    tl_module *model;
    tl_tensor *images, *labels;
} training;

/* The same weights every time. All belongs to the innermost scope. */
training new_training(int64_t batch);

tl_tensor *loss_of(const training *t);

/* Each adds to the parameters' gradients, in a scope of its own. */
tl_status add_loss_gradients(const training *t);
tl_status add_penalty_gradients(const training *t); /* of the squared gradient of the loss */

tl_status clear_gradients(const training *t);

/* The parameters' gradients, end to end in a new tensor. */
tl_tensor *all_gradients(const training *t);

#endif
