"""Rewrite a function so that nothing it does escapes the trace.

Python lets a tracer overload `+`, but not `len(x)`, `np.float32(x)`, `table[i]` or `a and b`, and nothing would see a
read of `self.k` or a call of `time.time()`. So each of these becomes a call of a function in `hooks`.
"""

import ast
import functools
import sys
from types import CodeType

from soac.ir.errors import CompileError, Location
from soac.tracing.source import compile_like, definition_of
from soac.tracing.statements import restructure
from soac.tracing.syntax import assign, at, hook, in_scope, load, member, thunk

_REFUSED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("try", "test for the condition with if; errors at run time cannot be caught"),
    ast.TryStar: ("try", "test for the condition with if; errors at run time cannot be caught"),
    ast.Match: ("match", "use if and elif"),
    ast.ClassDef: ("class", "define the class outside the function"),
    ast.AsyncFunctionDef: ("async def", "use a plain function"),
}


@functools.lru_cache(maxsize=1024)
def rewritten(code: CodeType, file: str) -> CodeType | None:
    """The code to trace in place of a function's, if its source is found. Equal code may come from another `file`."""
    node = definition_of(code)
    return None if node is None else compile_like(_Router(file).visit(node), code)


def _operator(place: ast.AST, op: ast.AST, prefix: str = "") -> ast.expr:
    return at(place, ast.Subscript(member(place, "OPERATORS"), ast.Constant(prefix + type(op).__name__), ast.Load()))


class _Router(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def _refuse(self, node: ast.stmt | ast.expr, what: str, help: str) -> CompileError:
        return CompileError(f"{what} is not supported in compiled code", Location(self._file, node.lineno), help)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.stmt) and type(node) in _REFUSED:
            raise self._refuse(node, *_REFUSED[type(node)])
        return super().generic_visit(node)

    def _expr(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def _delayed(self, routed: ast.expr) -> ast.expr:
        for node in in_scope([routed]):
            if isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom):
                raise self._refuse(node, "an assignment or yield that may be skipped", "make it a statement of its own")
        return thunk(routed)

    def _test(self, node: ast.expr) -> ast.expr:
        """Only its truth matters, so the operands of `and` and `or` need not have one type."""
        if isinstance(node, ast.BoolOp):
            return self._logic(node, list(map(self._test, node.values)))
        return hook(node, "truth", self._expr(node))

    def _logic(self, node: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        return functools.reduce(lambda rest, first: hook(node, name, first, self._delayed(rest)), operands[::-1])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_generator = any(isinstance(x, ast.Yield | ast.YieldFrom) for x in in_scope(node.body))
        node.returns = None
        self.generic_visit(node)
        node.decorator_list = [hook(x, "routed", x) for x in node.decorator_list]
        node.body = node.body if is_generator else restructure(node)
        return node

    def _declaration(self, node: ast.stmt) -> ast.AST:
        """A function that assigns to an outside variable has been refused already, and reading needs no leave."""
        return at(node, ast.Pass())

    visit_Global = visit_Nonlocal = _declaration

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.annotation = None
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return at(node, ast.Call(member(node, "call"), [node.func, *node.args], node.keywords))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load):
            return hook(node, "attribute", self._expr(node.value), ast.Constant(node.attr))
        node.value = hook(node, "writable", self._expr(node.value))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return hook(node, "item", node.value, node.slice)
        node.value = hook(node, "writable", node.value)
        return node

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        bounds = (self._expr(x) if x else ast.Constant(None) for x in (node.lower, node.upper, node.step))
        return hook(node, "Slice", *bounds)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        return hook(node, "call", _operator(node, node.op), self._expr(node.left), self._expr(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        operand = self._test(node.operand) if isinstance(node.op, ast.Not) else self._expr(node.operand)
        return hook(node, "call", _operator(node, node.op), operand)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        left, right, *rest = map(self._expr, [node.left, *node.comparators])
        ops = ast.Tuple([_operator(node, op) for op in node.ops], ast.Load())
        return hook(node, "compare", ops, left, right, *map(self._delayed, rest))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._logic(node, list(map(self._expr, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        arms = (self._delayed(self._expr(arm)) for arm in (node.body, node.orelse))
        return hook(node, "branch", self._test(node.test), *arms)

    def _made(self, node: ast.expr) -> ast.AST:
        self.generic_visit(node)
        return node if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) else hook(node, "own", node)

    visit_List = visit_Dict = visit_Set = visit_ListComp = visit_DictComp = visit_SetComp = visit_GeneratorExp = _made

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = hook(node.iter, "iterate", self._expr(node.iter))
        node.ifs = [hook(test, "kept", self._test(test)) for test in node.ifs]
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        value = self._expr(node.value)
        node.value = hook(node, "iterate", value) if isinstance(node.ctx, ast.Load) else value
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = hook(node.value, "quotable", node.value)
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        test, node.test = self._test(node.test), ast.Constant(None)
        self.generic_visit(node)
        node.test = test
        return node

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        node.iter = hook(node.iter, "iterate", node.iter)
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        node.context_expr = hook(node.context_expr, "manager", node.context_expr)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        passes = hook(node.test, "While", self._delayed(self._test(node.test)))
        loop = at(node, ast.For(ast.Name("_soac_temporary", ast.Store()), ast.Constant(None), node.body, node.orelse))
        self.generic_visit(loop)
        loop.iter = passes
        return loop

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if sys.flags.optimize:
            return at(node, ast.Pass())
        message = self._expr(node.msg) if node.msg else ast.Constant("assertion failed")
        error = at(node, ast.Call(member(node, "Assertion"), [message], []))
        return at(node, ast.If(self._test(node.test), [], [self._raise(node, error)]))

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return self._raise(node, self._expr(node.exc)) if node.exc else node

    def _raise(self, node: ast.stmt, error: ast.expr) -> ast.stmt:
        return at(node, ast.Expr(hook(node, "fail", self._delayed(error))))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return (
            self.visit_Assign(at(node, ast.Assign([node.target], node.value))) if node.value else at(node, ast.Pass())
        )

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        patterns = [_pattern(target) for target in node.targets]
        self.generic_visit(node)
        node.value = hook(node, "bound", node.value, patterns[0]) if len(patterns) == 1 else node.value
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        """The parts of the target are evaluated once, so they go into temporaries first."""
        target, setup = node.target, []
        for field in ("value", "slice"):
            if part := getattr(target, field, None):
                setup.append(assign(node, f"_soac_temporary_{field}", self._expr(part)))
                setattr(target, field, load(f"_soac_temporary_{field}"))
        old = self._expr(at(target, type(target)(**{**dict(ast.iter_fields(target)), "ctx": ast.Load()})))
        new = hook(node, "call", _operator(node, node.op, "Aug"), old, self._expr(node.value))
        return [*setup, at(node, ast.Assign([self._expr(target)], hook(node, "bound", new, _pattern(target))))]


def _pattern(target: ast.expr) -> ast.expr:
    """What `bound` is told of an assignment's target: a name, a tuple of patterns, or `None`."""
    if isinstance(target, ast.Tuple | ast.List) and not any(isinstance(x, ast.Starred) for x in target.elts):
        return ast.Tuple(list(map(_pattern, target.elts)), ast.Load())
    return ast.Constant(target.id if isinstance(target, ast.Name) else None)
