"""Machine code for the commonest operations, so that a replay is one call and not one for each operation.

An ``Instruction`` is a loop over strided memory. A ``Program`` fuses neighbouring ones, and makes each a row of a
table: the address of a kernel, then sizes, addresses and strides. A kernel is specialised for its formulas and kinds
of operand, but not for sizes or constants. So there are few, and LLVM compiles each once for a machine.

They are written for llvmlite, Numba's compiler, without Numba: that takes 0.4 s to load, and has no vector types.
Nothing here knows of torch's operations.
"""
