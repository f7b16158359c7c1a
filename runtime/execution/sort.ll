; Sorting, by way of the C library.

declare ptr @msir_resize(ptr, ptr, i64)
declare void @qsort(ptr, i64, i64, ptr)

; Order pairs of a key and a position. No two are equal, so the sort is stable.
define internal i32 @compare_pairs(ptr %a, ptr %b) {
  %first = load i128, ptr %a, align 8
  %second = load i128, ptr %b, align 8
  %less = icmp slt i128 %first, %second
  %order = select i1 %less, i32 -1, i32 1
  ret i32 %order
}

; The order of `count` keys, which is at least 1. Floats become integers that compare alike.
define i1 @msir_sort(ptr %call, ptr %keys, ptr %order, i64 %count, i1 %are_floats) {
entry:
  %size = mul i64 %count, 16
  %pairs = call ptr @msir_resize(ptr %call, ptr null, i64 %size)
  %failed = icmp eq ptr %pairs, null
  br i1 %failed, label %fail, label %fill
fail:
  ret i1 false
fill:
  %i = phi i64 [0, %entry], [%i1, %fill]
  %source = getelementptr i64, ptr %keys, i64 %i
  %bits = load i64, ptr %source, align 1
  %magnitude = and i64 %bits, 9223372036854775807
  %negated = sub i64 0, %magnitude
  %negative = icmp slt i64 %bits, 0
  %signed = select i1 %negative, i64 %negated, i64 %magnitude
  %is_nan = icmp ugt i64 %magnitude, 9218868437227405312
  %float_key = select i1 %is_nan, i64 9223372036854775807, i64 %signed
  %key = select i1 %are_floats, i64 %float_key, i64 %bits
  %wide_key = zext i64 %key to i128
  %high = shl i128 %wide_key, 64
  %low = zext i64 %i to i128
  %pair = or i128 %high, %low
  %slot = getelementptr i128, ptr %pairs, i64 %i
  store i128 %pair, ptr %slot, align 8
  %i1 = add i64 %i, 1
  %filling = icmp slt i64 %i1, %count
  br i1 %filling, label %fill, label %sort
sort:
  call void @qsort(ptr %pairs, i64 %count, i64 16, ptr @compare_pairs)
  br label %read
read:
  %j = phi i64 [0, %sort], [%j1, %read]
  %sorted_slot = getelementptr i128, ptr %pairs, i64 %j
  %sorted = load i128, ptr %sorted_slot, align 8
  %position = trunc i128 %sorted to i64
  %target = getelementptr i64, ptr %order, i64 %j
  store i64 %position, ptr %target, align 1
  %j1 = add i64 %j, 1
  %reading = icmp slt i64 %j1, %count
  br i1 %reading, label %read, label %done
done:
  call ptr @msir_resize(ptr %call, ptr %pairs, i64 0)
  ret i1 true
}
