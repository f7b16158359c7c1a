; What a model from `ms-compile` needs of Linux and the C library.

; Memory, and the bytes that it has.
%Block = type { ptr, i64 }

declare i32 @posix_memalign(ptr, i64, i64)
declare void @free(ptr)
declare i32 @open(ptr, i32, ...)
declare i32 @close(i32)
declare i64 @lseek(i32, i64, i32)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare i32 @madvise(ptr, i64, i32)
declare i32 @getpagesize()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i1024 @llvm.ctpop.i1024(i1024)

; Let a block hold `size` bytes. One that grows loses its contents, and takes a quarter more, so
; that a growing tensor is seldom moved. One that cannot grow is left empty.
define i1 @msir_reserve(ptr %block, i64 %size) {
entry:
  %memory = alloca ptr
  %old = load %Block, ptr %block
  %start = extractvalue %Block %old, 0
  %capacity = extractvalue %Block %old, 1
  %fits = icmp ult i64 %size, %capacity
  br i1 %fits, label %done, label %grow
grow:
  call void @free(ptr %start)
  store %Block zeroinitializer, ptr %block
  %is_first = icmp eq ptr %start, null
  %quarter = lshr i64 %size, 2
  %headroom = select i1 %is_first, i64 0, i64 %quarter
  %wanted = add i64 %size, %headroom
  %padded = add i64 %wanted, 64
  %status = call i32 @posix_memalign(ptr %memory, i64 64, i64 %padded)
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %keep, label %failed
keep:
  %fresh = load ptr, ptr %memory
  %with_start = insertvalue %Block poison, ptr %fresh, 0
  %new = insertvalue %Block %with_start, i64 %padded, 1
  store %Block %new, ptr %block
  br label %done
done:
  ret i1 true
failed:
  ret i1 false
}

; Map a file for reading. An empty one gives an empty block.
define i1 @msir_map(ptr %path, ptr %block) {
entry:
  ; O_RDONLY | O_NONBLOCK | O_CLOEXEC, so that a pipe does not wait for a writer.
  %file = call i32 (ptr, i32, ...) @open(ptr %path, i32 u0x80800)
  %is_open = icmp sge i32 %file, 0
  br i1 %is_open, label %measure, label %failed
measure:
  %size = call i64 @lseek(i32 %file, i64 0, i32 2)
  ; PROT_READ and MAP_PRIVATE.
  %start = call ptr @mmap(ptr null, i64 %size, i32 1, i32 2, i32 %file, i64 0)
  call i32 @close(i32 %file)
  %is_mapped = icmp ne ptr %start, inttoptr (i64 -1 to ptr)
  br i1 %is_mapped, label %keep, label %unmapped
keep:
  %with_start = insertvalue %Block poison, ptr %start, 0
  %mapping = insertvalue %Block %with_start, i64 %size, 1
  store %Block %mapping, ptr %block
  ret i1 true
unmapped:
  %is_empty = icmp eq i64 %size, 0
  ret i1 %is_empty
failed:
  ret i1 false
}

define void @msir_unmap(ptr %block) {
  %mapping = load %Block, ptr %block
  %start = extractvalue %Block %mapping, 0
  %size = extractvalue %Block %mapping, 1
  call i32 @munmap(ptr %start, i64 %size)
  ret void
}

; Give back the pages that hold a part of a mapped file. They are read again if they are touched.
define void @msir_release(ptr %start, i64 %size) {
  %narrow = call i32 @getpagesize()
  %page = zext i32 %narrow to i64
  %address = ptrtoint ptr %start to i64
  %excess = urem i64 %address, %page
  %back = sub i64 0, %excess
  %first = getelementptr i8, ptr %start, i64 %back
  %length = add i64 %size, %excess
  ; MADV_DONTNEED.
  call i32 @madvise(ptr %first, i64 %length, i32 4)
  ret void
}

; The CPUs that this thread may use, or 0 if the system does not say.
define i64 @msir_cpu_count() {
  %set = alloca i1024
  store i1024 0, ptr %set
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %set)
  %bits = load i1024, ptr %set
  %wide = call i1024 @llvm.ctpop.i1024(i1024 %bits)
  %count = trunc i1024 %wide to i64
  ret i64 %count
}
