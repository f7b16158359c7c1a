; Entering generated code from Python, and calling back.

; The state of one call: the heap of `stack.ll`, the callback for sites, the work left until the
; next poll, and Python's thread state while the GIL is released.
%Call = type { { ptr, i64, i64 }, ptr, i64, ptr }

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
  %fresh = insertvalue %Call { { ptr, i64, i64 } zeroinitializer, ptr null, i64 100000000, ptr null }, ptr %callback, 1
  store %Call %fresh, ptr %call
  call void @leave_python(ptr %call)
  %arena = load ptr, ptr %addresses
  %buffers = getelementptr ptr, ptr %addresses, i64 1
  %succeeded = call i1 %main(ptr %call, ptr %arena, ptr %buffers, i64 0)
  %heap = load ptr, ptr %call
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
  %field = getelementptr %Call, ptr %call, i32 0, i32 3
  store ptr %state, ptr %field
  ret void
}

define internal void @enter_python(ptr %call) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 3
  %state = load ptr, ptr %field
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
