; The host's `allocate`, on the C library's heap.

declare ptr @realloc(ptr, i64)
declare void @free(ptr)

define ptr @msir_allocate(ptr %host, ptr %old, i64 %size) {
  %is_release = icmp eq i64 %size, 0
  br i1 %is_release, label %release, label %resize
release:
  call void @free(ptr %old)
  ret ptr null
resize:
  %memory = call ptr @realloc(ptr %old, i64 %size)
  ret ptr %memory
}
