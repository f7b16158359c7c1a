; A kernel whose iterations are streams. A row of the table holds the number of a stream, one of its
; kernels, and that one's buffers and iterations. The rows are in order, and the count of streams
; ends them.
define void @msir_streams(ptr %table, i64 %first, i64 %end, i64 %thread) {
entry:
  br label %next
next:
  %row = phi ptr [%table, %entry], [%following, %advance]
  %stream = load i64, ptr %row
  %beyond = icmp sge i64 %stream, %end
  br i1 %beyond, label %done, label %look
look:
  %ours = icmp sge i64 %stream, %first
  br i1 %ours, label %run, label %advance
run:
  %fields = load { i64, ptr, ptr, i64 }, ptr %row
  %job = extractvalue { i64, ptr, ptr, i64 } %fields, 1
  %arguments = extractvalue { i64, ptr, ptr, i64 } %fields, 2
  %total = extractvalue { i64, ptr, ptr, i64 } %fields, 3
  call void %job(ptr %arguments, i64 0, i64 %total, i64 %thread)
  br label %advance
advance:
  %following = getelementptr { i64, ptr, ptr, i64 }, ptr %row, i64 1
  br label %next
done:
  ret void
}
