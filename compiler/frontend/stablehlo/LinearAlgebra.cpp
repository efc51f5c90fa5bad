// StableHLO's two ops on matrices, and the calls that JAX makes to LAPACK and to the vendors'
// solvers. The layouts that those name are only how the libraries would hold the same arrays.
#include "compiler/frontend/matrices/Panels.h"
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

/// A narrow float is computed as f32.
Array matrixAt(Op op, size_t operand) {
  Array a = op[operand];
  if (a.rank() < 2 || !isa<FloatType>(realType(a.element())))
    return op.b.refuse("needs a matrix of floats or complex numbers as operand {0}", operand)
        .giving(op.b.standIn(op.b.indices({0, 0})));
  return isNarrowFloat(a.element()) ? convert(a, op.b.getF32Type()) : a;
}

/// An operand with the batch and the elements of a matrix, and then these sizes.
Array operandLike(Op op, size_t operand, Array a, Index sizes) {
  if (!op.b.requireShape(op[operand].shape(), shapeLike(a, sizes)))
    return op.b.standIn(shapeLike(a, sizes));
  return convert(op[operand], a.element());
}

Array squareAt(Op op, size_t operand) {
  Array a = matrixAt(op, operand);
  Scalars square = shapeLike(a, {widthOf(a), widthOf(a)});
  return op.b.requireShape(a.shape(), square) ? a : op.b.standIn(square);
}

bool requireStatic(Array a) {
  if (!heightOf(a).constant() || !widthOf(a).constant())
    a.builder->refuse("needs matrices of static size; only the batch may be dynamic");
  return !a.builder->hasRefused;
}

Array scalesAt(Op op, size_t operand, Array reflectors) {
  Scalar count = op[operand].size(op[operand].rank() - 1);
  op.b.require(count <= heightOf(reflectors).min(widthOf(reflectors)),
               "has more scales than reflectors");
  return operandLike(op, operand, reflectors, count);
}

/// LAPACK names a triangle by a letter.
bool isLower(Op op) { return op.find("uplo") ? op.integer("uplo") == 'L' : op.integer("lower", 0); }

Array fromOne(Array indices) {
  return indices.builder->map(indices.shape(), [&](Index i) { return indices(i) + 1; });
}

Array noFault(Array a) { return a.builder->zeros(a.builder->getI32Type(), shapeLike(a, {})); }

Arrays potrf(Op op) {
  Array factor = cholesky(isLower(op) ? squareAt(op, 0) : adjoint(squareAt(op, 0)));
  return {isLower(op) ? factor : adjoint(factor),
          findOnDiagonal(factor, [](Scalar x) { return ~(x.real() > 0); })};
}

Array choleskyOrNan(Op op) {
  Arrays made = potrf(op);
  return op.b.map(made[0].shape(), [&](Index i) {
    Scalar isInFactor = isLower(op) ? i.end()[-2] >= i.back() : i.end()[-2] <= i.back();
    return made[1](i.drop_back(2)).eq(0).select(isInFactor.select(made[0](i), 0), double(NAN));
  });
}

Array solve(Op op, Triangle triangle) {
  Array a = squareAt(op, 0), rights = matrixAt(op, 1);
  Scalars sizes{heightOf(rights), widthOf(rights)};
  sizes[!triangle.isOnLeft] = widthOf(a);
  return solveTriangular(a, operandLike(op, 1, a, sizes), triangle);
}

Array triangularSolve(Op op) {
  StringRef transpose = op.text("transpose_a");
  if (!llvm::is_contained({"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}, transpose))
    return op.b.refuse("needs NO_TRANSPOSE, TRANSPOSE or ADJOINT, not {0}", transpose);
  return solve(op, {op.integer("left_side") != 0, isLower(op), transpose != "NO_TRANSPOSE",
                    transpose == "ADJOINT", op.integer("unit_diagonal") != 0});
}

Array trsm(Op op) {
  return solve(op, {op.integer("side") == 'L', isLower(op), op.integer("trans_x") != 'N',
                    op.integer("trans_x") == 'C', op.integer("diag") == 'U'});
}

Array gtsv(Op op, bool perturbs) {
  Array rights = matrixAt(op, 3);
  auto diagonal = [&](size_t operand) {
    return operandLike(op, operand, rights, heightOf(rights));
  };
  return solveTridiagonal(diagonal(0), diagonal(1), diagonal(2), rights, perturbs);
}

Arrays getrf(Op op) {
  Arrays lu = factorLu(matrixAt(op, 0));
  return {lu[0], fromOne(lu[1]), findOnDiagonal(lu[0], [](Scalar x) { return x.eq(0); })};
}

Array pivotsToPermutation(Op op) {
  RankedTensorType type = op.resultType();
  if (!type || !type.getRank() || !op[0].rank() || !op[0].element().isSignlessInteger(32))
    return op.b.refuse("needs lists of i32");
  // A dynamic shape is the last operand.
  if (type.hasStaticShape())
    return permutationOf(op[0], op.b.index(type.getShape().back()));
  return permutationOf(op[0], op.b.onHost(op.operands().back(), type.getRank() - 1));
}

Arrays geqrf(Op op) { return factorQr(matrixAt(op, 0)); }

Arrays geqp3(Op op) {
  Array a = matrixAt(op, 0);
  if (!op.b.requireShape(op[1].shape(), shapeLike(a, widthOf(a))))
    return {};
  Arrays made = factorQr(a, convert(op[1], op.b.getI32Type()));
  return {made[0], fromOne(made[2]), made[1]};
}

Array orgqr(Op op) {
  Array a = matrixAt(op, 0);
  return formQ(a, scalesAt(op, 1, a), widthOf(a));
}

Array ormqr(Op op) {
  Array a = matrixAt(op, 0), c = matrixAt(op, 2);
  bool isOnLeft = op.integer("left"), isAdjoint = op.integer("transpose");
  Scalars sizes{heightOf(c), widthOf(c)};
  sizes[!isOnLeft] = heightOf(a);
  c = operandLike(op, 2, a, sizes);
  c = multiplyByQ(a, scalesAt(op, 1, a), isOnLeft ? c : adjoint(c), isAdjoint == isOnLeft);
  return isOnLeft ? c : adjoint(c);
}

Arrays gehrd(Op op) {
  Array a = squareAt(op, 0);
  if (op.integer("low") != 1 || !widthOf(a).is(op.integer("high")))
    return op.b.refuse("must reduce the whole matrix");
  Arrays made = reduceToHessenberg(a);
  return {made[0], made[1], noFault(a)};
}

/// The Hessenberg form of a Hermitian matrix. From the upper triangle, LAPACK starts at the end.
Arrays sytrd(Op op) {
  ProgramBuilder &b = op.b;
  Array a = squareAt(op, 0), whole = fromTriangle(a, isLower(op));
  Scalar n = widthOf(a);
  auto inOrder = [&](Scalar i, Scalar count) { return isLower(op) ? i : count - 1 - i; };
  Arrays made = reduceToHessenberg(matrixLike(a, n, n, [&](Index batch, Scalar i, Scalar j) {
    return entryOf(whole, batch, inOrder(i, n), inOrder(j, n));
  }));
  Array reduced = matrixLike(a, n, n, [&](Index batch, Scalar row, Scalar column) {
    Scalar i = inOrder(row, n), j = inOrder(column, n), x = entryOf(made[0], batch, i, j);
    return (i < j).select(entryOf(a, batch, row, column), i.eq(j).select(x.real().to(x.type()), x));
  });
  Array diagonal =
      b.map(shapeLike(a, n), [&](Index i) { return reduced(joined(i, i.back())).real(); });
  Arrays beside = b.generate(made[1].shape(), [&](Index i) {
    Scalar k = inOrder(i.back(), n - 1);
    return Scalars{entryOf(made[0], i.drop_back(), k + 1, k).real(),
                   made[1](joined(i.drop_back(), k))};
  });
  return {reduced, diagonal, beside[0], beside[1], noFault(a)};
}

Arrays syevd(Op op) {
  Array a = fromTriangle(squareAt(op, 0), isLower(op));
  return requireStatic(a) ? decomposeHermitian(a) : Arrays();
}

/// Gives the operand, which the libraries overwrite, and then the values, U, V and the status.
Arrays svd(Op op, bool givesAdjoint) {
  Array a = matrixAt(op, 0);
  int64_t mode = op.find("mode")               ? op.integer("mode")
                 : !op.integer("compute_uv")   ? 'N'
                 : op.integer("full_matrices") ? 'A'
                                               : 'S';
  Vectors vectors = mode == 'N' ? Vectors::None : mode == 'A' ? Vectors::Full : Vectors::Thin;
  if (!requireStatic(a))
    return {};
  Arrays made = decomposeSingular(a, vectors);
  if (mode == 'N') {
    for (size_t result : {2, 3}) {
      RankedTensorType type = op.resultType(result);
      Scalars sides = op.b.indices(type ? type.getShape().take_back(2) : ArrayRef<int64_t>());
      made.push_back(op.b.zeros(op.resultElement(result), shapeLike(a, sides)));
    }
    return {a, made[0], made[2], made[3], made[1]};
  }
  Array v = givesAdjoint ? adjoint(made[3]) : made[3];
  if (op.integer("transposed", 0))
    return {a, made[0], v, made[2], made[1]};
  return {a, made[0], made[2], v, made[1]};
}

/// LAPACK gives the eigenvalues of a real matrix as two real arrays.
Arrays asLapackGives(Array values, Array a) {
  return a.isComplex() ? Arrays{values} : partsOf(values);
}

/// Vectors that the program did not ask for are not used, and so never computed.
Arrays geev(Op op) {
  Arrays made = decomposeGeneral(squareAt(op, 0)), results = asLapackGives(made[0], op[0]);
  results.append(made.begin() + 1, made.end());
  return results;
}

Arrays gees(Op op) {
  Arrays made = decomposeSchur(squareAt(op, 0)), results{made[0], made[1]};
  results.append(asLapackGives(eigenvaluesOfSchurForm(made[0]), op[0]));
  results.append({noFault(made[0]), made[2]});
  return results;
}

Array syrk(Op op) {
  Array a = matrixAt(op, 0), c = operandLike(op, 1, a, {heightOf(a), heightOf(a)});
  if (op.integer("transpose"))
    return op.b.refuse("must not transpose its operand");
  Array product =
      matmulLike(a, heightOf(a), heightOf(a), widthOf(a), entriesOf(a),
                 [&](Index batch, Scalar k, Scalar j) { return entryOf(a, batch, j, k); });
  return op.b.map(c.shape(), [&](Index i) { return product(i) * op[2]() + c(i) * op[3](); });
}

} // namespace

void addHloLinearAlgebraRules(Rules &rules) {
  auto add = [&](const Twine &name, auto rule) {
    rules.add(name.str(), [rule](Op op) {
      Arrays results{rule(op)};
      for (auto [number, result] : llvm::enumerate(results))
        if (!op.b.hasRefused)
          result = convert(result, op.resultElement(number));
      return results;
    });
  };
  // A routine has another name for complex numbers if it takes an orthogonal or a symmetric matrix.
  auto lapack = [&](StringRef name, auto rule, StringRef onComplex = "") {
    for (StringRef type : {"s", "d", "c", "z"})
      add("@lapack_" + type +
              (StringRef("cz").contains(type) && !onComplex.empty() ? onComplex : name) + "_ffi",
          rule);
  };
  auto vendors = [&](const Twine &name, auto rule) {
    for (StringRef prefix : {"@cu", "@hip"})
      add(prefix + name, rule);
  };
  auto both = [&](StringRef name, auto rule, StringRef onComplex = "") {
    lapack(name, rule, onComplex);
    vendors("solver_" + name + "_ffi", rule);
  };
  add("stablehlo.cholesky", choleskyOrNan);
  add("stablehlo.triangular_solve", triangularSolve);
  both("potrf", potrf);
  both("getrf", getrf);
  both("geqrf", geqrf);
  both("orgqr", orgqr, "ungqr");
  both("ormqr", ormqr, "unmqr");
  both("sytrd", sytrd, "hetrd");
  both("syevd", syevd, "heevd");
  for (StringRef name : {"gesdd", "gesvd"})
    both(name, [](Op op) { return svd(op, true); });
  for (StringRef name : {"solver_gesvdj_ffi", "solver_gesvdp_ffi"})
    vendors(name, [](Op op) { return svd(op, false); });
  lapack("geev", geev);
  for (StringRef name : {"hybrid_eig_real", "hybrid_eig_comp"})
    vendors(name, geev);
  lapack("gees", gees);
  lapack("trsm", trsm);
  lapack("gehrd", gehrd);
  lapack("geqp3", geqp3);
  vendors("hybrid_geqp3", geqp3);
  lapack("gtsv", [](Op op) {
    return Arrays{op[0], op[1], op[2], gtsv(op, false), noFault(matrixAt(op, 3))};
  });
  vendors("sparse_gtsv2_ffi", [](Op op) { return gtsv(op, false); });
  vendors("_tridiagonal_solve_perturbed", [](Op op) { return gtsv(op, true); });
  add("@tridiagonal_solve_perturbed_ffi", [](Op op) { return gtsv(op, true); });
  vendors("solver_syrk_ffi", syrk);
  vendors("_lu_pivots_to_permutation", pivotsToPermutation);
  add("@Qr", geqrf);
  add("@ProductOfElementaryHouseholderReflectors", orgqr);
}

} // namespace heddle::frontend
