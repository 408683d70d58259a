// kilnn: deep-learning primitives for CPUs. Programs include this header alone.
//
// Every operation NAME has an argument struct and three functions:
//   kilnn_NAME(&args)               does the job;
//   kilnn_NAME_shape(&args, &shape) gives the output's shape, and ignores the output in args;
//   kilnn_NAME_plan(&args, &plan)   checks once, for many runs (see plan.h).
// There is no shape function where the caller already holds the shape, as for gradients and fill.
// Start an argument struct from zero: a field that is left out has its default.
#ifndef KILNN_KILNN_H
#define KILNN_KILNN_H

#include "array.h"
#include "attention.h"
#include "conv.h"
#include "detection.h"
#include "elementwise.h"
#include "functions.h"
#include "graph.h"
#include "indexing.h"
#include "linear.h"
#include "lrn.h"
#include "matmul.h"
#include "model.h"
#include "names.h"
#include "norm.h"
#include "onnx.h"
#include "plan.h"
#include "pool.h"
#include "post.h"
#include "reduce.h"
#include "reorder.h"
#include "resample.h"
#include "rnn.h"
#include "runtime.h"
#include "softmax.h"
#include "status.h"
#include "tensor.h"

#endif
