; Calls to the host. Those that give false or null have set the status of the call.

; `msir_host` and `msir_message`, as `abi.py` describes them.
%Host = type { i64, ptr, ptr, ptr, ptr }
%Message = type { ptr, i64, ptr }
; The state of one call: the heap of `stack.ll`, the host, the work since the last poll, the status.
%Call = type { { ptr, i64, i64 }, ptr, i64, i32 }

define ptr @msir_host(ptr %call) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 1
  %host = load ptr, ptr %field
  ret ptr %host
}

; Record a status, and say whether it is OK.
define i1 @msir_report(ptr %call, i32 %status) {
  %field = getelementptr %Call, ptr %call, i32 0, i32 3
  store i32 %status, ptr %field
  %succeeded = icmp eq i32 %status, 0
  ret i1 %succeeded
}

define i1 @msir_message(ptr %call, i64 %site, ptr %buffers) {
  %message = alloca %Message
  %host = call ptr @msir_host(ptr %call)
  %with_host = insertvalue %Message poison, ptr %host, 0
  %with_site = insertvalue %Message %with_host, i64 %site, 1
  %whole = insertvalue %Message %with_site, ptr %buffers, 2
  store %Message %whole, ptr %message
  %field = getelementptr %Host, ptr %host, i32 0, i32 3
  %callback = load ptr, ptr %field
  %status = call i32 %callback(ptr %message)
  %succeeded = call i1 @msir_report(ptr %call, i32 %status)
  ret i1 %succeeded
}

; Let the host stop the call, once enough work is done to pay for asking it.
define i1 @msir_poll(ptr %call, i64 %work) {
  %counter = getelementptr %Call, ptr %call, i32 0, i32 2
  %earlier = load i64, ptr %counter
  %total = add i64 %earlier, %work
  store i64 %total, ptr %counter
  %due = icmp sgt i64 %total, 100000000
  br i1 %due, label %poll, label %later
later:
  ret i1 true
poll:
  store i64 0, ptr %counter
  %host = call ptr @msir_host(ptr %call)
  %field = getelementptr %Host, ptr %host, i32 0, i32 4
  %callback = load ptr, ptr %field
  %status = call i32 %callback(ptr %host)
  %succeeded = call i1 @msir_report(ptr %call, i32 %status)
  ret i1 %succeeded
}

; `realloc`. A size of 0 frees, and leaves the status as it is.
define ptr @msir_resize(ptr %call, ptr %old, i64 %size) {
  %host = call ptr @msir_host(ptr %call)
  %field = getelementptr %Host, ptr %host, i32 0, i32 2
  %allocate = load ptr, ptr %field
  %memory = call ptr %allocate(ptr %host, ptr %old, i64 %size)
  %is_null = icmp eq ptr %memory, null
  %is_wanted = icmp ne i64 %size, 0
  %failed = and i1 %is_null, %is_wanted
  br i1 %failed, label %out_of_memory, label %done
out_of_memory:
  call i1 @msir_report(ptr %call, i32 2)
  br label %done
done:
  ret ptr %memory
}
