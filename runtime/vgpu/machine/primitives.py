"""What native Python cannot say for itself."""

from soac.runtime.native.words import Primitive, foreign, indirect

lowest_bit = Primitive(
    "lowest_bit", 1, "%r = call i64 @llvm.cttz.i64(i64 %a, i1 0); ret i64 %r", "declare i64 @llvm.cttz.i64(i64, i1)"
)
count_bits = Primitive(
    "count_bits", 1, "%r = call i64 @llvm.ctpop.i64(i64 %a); ret i64 %r", "declare i64 @llvm.ctpop.i64(i64)"
)
byte_at = Primitive(
    "byte_at", 1, "%p = inttoptr i64 %a to ptr; %v = load i8, ptr %p; %r = zext i8 %v to i64; ret i64 %r"
)
call = indirect(1)
fill = Primitive(
    "fill",
    3,
    "%p = inttoptr i64 %a to ptr; %v = trunc i64 %b to i8; "
    "call void @llvm.memset.p0.i64(ptr %p, i8 %v, i64 %c, i1 0); ret i64 0",
    "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)",
)
calloc = foreign("calloc", 2)
free = foreign("free", 1)
