// Finds attention by what it computes, however the program spells it.
#pragma once

#include "compiler/tensor/analysis/Nest.h"
#include "compiler/tensor/analysis/Weight.h"

namespace heddle::fused {

/// Inlines the elementwise maps, the dots and the sums over each row that a reduction's
/// elements are made of, apart from what varies with `ofValues`. With `scores`, no reduction but
/// those.
void inlineWeights(MapOp map, Variables ofValues, const SetVector<Operation *> *scores = nullptr);

/// Tries, on a copy of a dot's map, whether the operand that does not vary with `ofValues` is a
/// softmax of another dot. If it is, the map then holds a `fused.attend`, and loads neither the
/// scores nor the weights.
void tryAttention(MapOp map, Variables ofValues);

/// An attention over the keys of a sum, in front of it, with the terms of the weight as its factor.
AttendOp createAttend(ReduceOp sum, const Weight &weight, Value value);
/// What a sum of weights with these terms is: `total`, unless their conditions leave out every key.
/// There an attention has NaN, but the program has zero times the factors that it applies later.
Value spareEmptyRows(ImplicitLocOpBuilder &b, Value total, ReduceOp sum,
                     ArrayRef<Weight::Term> terms);
/// Zero where the sum of a row's weights is zero, since its mean is NaN there. Elsewhere `x`.
Value zeroIfEmpty(ImplicitLocOpBuilder &b, Value x, Value total);
/// Replaces the op by one that also has its statistics, unless it has them already.
AttendOp withStatistics(AttendOp attend);
bool isSumFromZero(ReduceOp reduce);

/// Where a few heads take the same keys as `h / n`, splits that index so that they can be the rows
/// of one block.
void groupHeads(MapOp map);
/// Takes constant scales off narrow queries and keys, so that matrix instructions can take those.
void scaleAfterDots(MapOp map);

/// Turns the masks that hide a range of keys into bounds: those of an attention, or `fused.bound`s.
void limitKeys(MapOp map);

/// Gives one kernel to two sums over the same scores, as the gradients of keys and of values are.
void mergeGradients(ArrayRef<MapOp> maps);
/// In such a kernel a query's statistics vary along the tile's columns, of which each thread has
/// many. This moves the arithmetic on them into a small map in front.
void storeStepWork(MapOp map);

/// Lets the reductions of one set of scores take what they can from the attentions among them,
/// and from new ones. With `keepsMaxima`, each maximum is still computed as the program has it.
/// Returns those that still compute scores and are no attention.
SmallVector<MapOp> shareStatistics(ArrayRef<MapOp> readers, bool keepsMaxima);

} // namespace heddle::fused
