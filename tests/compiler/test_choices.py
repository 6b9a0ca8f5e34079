import numpy as np
from compare import same

import soac
from soac.ir.traverse import is_nest, walk


def pick(keys, a, m):
    return soac.map(lambda k: (a if k % 2 else m[0])[k], keys)


def test_an_array_that_a_branch_picks_is_not_copied(device):
    args = np.arange(7), np.arange(9.0), -np.arange(14.0).reshape(2, 7)
    same(soac.jit(pick)(*args), np.where(args[0] % 2, args[1][:7], args[2][0]))
    program = soac.jit(lambda keys, a, b: soac.map(lambda k: (a if k % 2 else b)[k], keys)).lower(*args[:2], args[1])
    assert not any(is_nest(stm.exp) for stm in walk(program.optimised.body.stms))
