; What generated code needs at run time: entering from Python, calling back, and stacks.

; The state of one call: Python's thread state while the GIL is released, the callback for
; sites, the work left until the next poll, and a heap of stack items with its use and capacity.
%Call = type { ptr, ptr, i64, ptr, i64, i64 }

@site_format = private constant [3 x i8] c"LL\00"

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyErr_NoMemory()
declare i32 @PyErr_CheckSignals()
declare void @Py_DecRef(ptr)
declare i64 @PyTuple_Size(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyLong_AsVoidPtr(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyBool_FromLong(i64)
declare i32 @PyObject_IsInstance(ptr, ptr)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; A built-in function that runs code on a tuple of NumPy arrays, the first of which is the arena.
; It gives False, and does nothing, if one is not contiguous. `self` holds the address of the code,
; the callback, the size of an object's header, and the type of arrays. After its header an array
; has the address of its data, and 48 bytes further its flags.
define ptr @msir_run(ptr %self, ptr %arrays) {
entry:
  %call = alloca %Call
  %boxed_main = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %main = call ptr @PyLong_AsVoidPtr(ptr %boxed_main)
  %callback = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  %boxed_header = call ptr @PyTuple_GetItem(ptr %self, i64 2)
  %header = call i64 @PyLong_AsLongLong(ptr %boxed_header)
  %count = call i64 @PyTuple_Size(ptr %arrays)
  %addresses = alloca ptr, i64 %count
  br label %next
next:
  %i = phi i64 [0, %entry], [%i1, %take]
  %array = call ptr @PyTuple_GetItem(ptr %arrays, i64 %i)
  %boxed_type = call ptr @PyTuple_GetItem(ptr %self, i64 3)
  %is_array = call i32 @PyObject_IsInstance(ptr %array, ptr %boxed_type)
  %usable = icmp eq i32 %is_array, 1
  br i1 %usable, label %inspect, label %decline
inspect:
  %field = getelementptr i8, ptr %array, i64 %header
  %flags_field = getelementptr i8, ptr %field, i64 48
  %flags = load i32, ptr %flags_field
  %contiguous = trunc i32 %flags to i1
  br i1 %contiguous, label %take, label %decline
decline:
  %false = call ptr @PyBool_FromLong(i64 0)
  ret ptr %false
take:
  %data = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %addresses, i64 %i
  store ptr %data, ptr %slot
  %i1 = add i64 %i, 1
  %more = icmp slt i64 %i1, %count
  br i1 %more, label %next, label %run
run:
  %fresh = insertvalue %Call { ptr null, ptr null, i64 100000000, ptr null, i64 0, i64 0 }, ptr %callback, 1
  store %Call %fresh, ptr %call
  call void @leave_python(ptr %call)
  %arena = load ptr, ptr %addresses
  %buffers = getelementptr ptr, ptr %addresses, i64 1
  %succeeded = call i1 %main(ptr %call, ptr %arena, ptr %buffers, i64 0)
  %heap_field = getelementptr %Call, ptr %call, i32 0, i32 3
  %heap = load ptr, ptr %heap_field
  call void @free(ptr %heap)
  call void @enter_python(ptr %call)
  br i1 %succeeded, label %done, label %raise
raise:
  ret ptr null
done:
  %true = call ptr @PyBool_FromLong(i64 1)
  ret ptr %true
}

define internal void @leave_python(ptr %call) {
  %state = call ptr @PyEval_SaveThread()
  store ptr %state, ptr %call
  ret void
}

define internal void @enter_python(ptr %call) {
  %state = load ptr, ptr %call
  call void @PyEval_RestoreThread(ptr %state)
  ret void
}

define i1 @msir_announce(ptr %call, i64 %site, ptr %buffers) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 1
  %callback = load ptr, ptr %field
  call void @enter_python(ptr %call)
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callback, ptr @site_format, i64 %site, ptr %buffers)
  call void @Py_DecRef(ptr %result)
  call void @leave_python(ptr %call)
  %succeeded = icmp ne ptr %result, null
  ret i1 %succeeded
}

; Let Python handle Ctrl-C, once enough work is done to pay for taking the GIL.
define i1 @msir_poll(ptr %call, i64 %work) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 2
  %budget = load i64, ptr %field
  %left = sub i64 %budget, %work
  store i64 %left, ptr %field
  %due = icmp slt i64 %left, 0
  br i1 %due, label %poll, label %later
later:
  ret i1 true
poll:
  store i64 100000000, ptr %field
  call void @enter_python(ptr %call)
  %status = call i32 @PyErr_CheckSignals()
  call void @leave_python(ptr %call)
  %succeeded = icmp eq i32 %status, 0
  ret i1 %succeeded
}

; `realloc`, which sets a MemoryError when it gives null.
define ptr @msir_allocate(ptr %call, ptr %old, i64 %size) {
  %memory = call ptr @realloc(ptr %old, i64 %size)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %raise, label %done
raise:
  call void @enter_python(ptr %call)
  call ptr @PyErr_NoMemory()
  call void @leave_python(ptr %call)
  br label %done
done:
  ret ptr %memory
}

; An item is its bytes and then the handle of the stack under it. A handle is where the item ends.
define i1 @msir_push(ptr %call, ptr %stack, ptr %item, ptr %pushed, i64 %size) {
entry:
  %heap_field = getelementptr %Call, ptr %call, i32 0, i32 3
  %used_field = getelementptr %Call, ptr %call, i32 0, i32 4
  %capacity_field = getelementptr %Call, ptr %call, i32 0, i32 5
  %old = load ptr, ptr %heap_field
  %used = load i64, ptr %used_field
  %capacity = load i64, ptr %capacity_field
  %link_at = add i64 %used, %size
  %end = add i64 %link_at, 8
  %full = icmp ugt i64 %end, %capacity
  br i1 %full, label %grow, label %write
grow:
  %doubled = shl i64 %end, 1
  %grown = call ptr @msir_allocate(ptr %call, ptr %old, i64 %doubled)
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
  %heap_field = getelementptr %Call, ptr %call, i32 0, i32 3
  %used_field = getelementptr %Call, ptr %call, i32 0, i32 4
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
  %pairs = call ptr @msir_allocate(ptr %call, ptr null, i64 %size)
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
  call void @free(ptr %pairs)
  ret i1 true
}
