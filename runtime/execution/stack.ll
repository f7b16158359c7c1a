; The stacks on which loops save values for their gradients.

; The state of a call begins with the memory of all items, and the bytes that it uses and has.
%Heap = type { ptr, i64, i64 }

declare ptr @msir_resize(ptr, ptr, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; An item is its bytes and then the handle of the stack under it. A handle is where the item ends.
define i1 @msir_push(ptr %call, ptr %stack, ptr %item, ptr %pushed, i64 %size) {
entry:
  %heap_field = getelementptr %Heap, ptr %call, i32 0, i32 0
  %used_field = getelementptr %Heap, ptr %call, i32 0, i32 1
  %capacity_field = getelementptr %Heap, ptr %call, i32 0, i32 2
  %old = load ptr, ptr %heap_field
  %used = load i64, ptr %used_field
  %capacity = load i64, ptr %capacity_field
  %link_at = add i64 %used, %size
  %end = add i64 %link_at, 8
  %full = icmp ugt i64 %end, %capacity
  br i1 %full, label %grow, label %write
grow:
  %doubled = shl i64 %end, 1
  %grown = call ptr @msir_resize(ptr %call, ptr %old, i64 %doubled)
  %failed = icmp eq ptr %grown, null
  br i1 %failed, label %fail, label %keep
fail:
  ret i1 false
keep:
  store ptr %grown, ptr %heap_field
  store i64 %doubled, ptr %capacity_field
  br label %write
write:
  %heap = phi ptr [%old, %entry], [%grown, %keep]
  %place = getelementptr i8, ptr %heap, i64 %used
  call void @llvm.memcpy.p0.p0.i64(ptr %place, ptr %item, i64 %size, i1 false)
  %link = getelementptr i8, ptr %heap, i64 %link_at
  %under = load i64, ptr %stack, align 1
  store i64 %under, ptr %link, align 1
  store i64 %end, ptr %used_field
  store i64 %end, ptr %pushed, align 1
  ret i1 true
}

; A handle that does not lie in the heap counts as the empty stack.
define void @msir_pop(ptr %call, ptr %stack, ptr %rest, ptr %top, ptr %found, i64 %size) {
  %heap_field = getelementptr %Heap, ptr %call, i32 0, i32 0
  %used_field = getelementptr %Heap, ptr %call, i32 0, i32 1
  %heap = load ptr, ptr %heap_field
  %used = load i64, ptr %used_field
  %end = load i64, ptr %stack, align 1
  %link_at = sub i64 %end, 8
  %start = sub i64 %link_at, %size
  %ends_inside = icmp ule i64 %end, %used
  %starts_inside = icmp sge i64 %start, 0
  %inside = and i1 %ends_inside, %starts_inside
  %flag = zext i1 %inside to i8
  store i8 %flag, ptr %found
  br i1 %inside, label %read, label %empty
read:
  %place = getelementptr i8, ptr %heap, i64 %start
  call void @llvm.memcpy.p0.p0.i64(ptr %top, ptr %place, i64 %size, i1 false)
  %link = getelementptr i8, ptr %heap, i64 %link_at
  %under = load i64, ptr %link, align 1
  store i64 %under, ptr %rest, align 1
  ret void
empty:
  call void @llvm.memset.p0.i64(ptr %top, i8 0, i64 %size, i1 false)
  store i64 0, ptr %rest, align 1
  ret void
}
