; The host's `parallel_for`: a work-stealing thread pool. One job runs at a time, and a caller that
; finds the pool busy works alone.
;
; A job's iterations are cut into one share for each thread, and each share into chunks. A thread
; takes chunks from its own share first, so that from kernel to kernel it meets the data that is
; in its cache, and then from the others. The chunks shrink, so that the threads end together: the
; last n are n*n 64ths of their share. A job's fields are read only after a chunk is won, and
; cannot change until that chunk is done.

; The job's kernel, buffers and iterations, the number of threads, and whether they are to stop.
; Then, each on a cache line of its own: whether the pool is busy, the generation of the job, its
; unfinished chunks, and the sleepers. Last come the mutex, the condition and the shares.
%Line = type [8 x i64]
%Pool = type { ptr, ptr, i64, i64, [4 x i64], %Line, %Line, %Line, %Line, [128 x i8], [128 x i8], [0 x %Share] }
; The chunks that are left, the pool, the thread's number, whether it was started, and its handle.
%Share = type { i64, ptr, i64, i64, [4 x i64] }
; As `abi.py` describes it.
%Host = type { i64, ptr, ptr, ptr, ptr, ptr }

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_destroy(ptr)
declare i32 @pthread_cond_destroy(ptr)
declare i32 @sched_yield()
declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare i64 @llvm.umin.i64(i64, i64)

; The memory of a pool, which should start on a cache line.
define i64 @msir_pool_bytes(i64 %count) {
  %end = getelementptr %Pool, ptr null, i32 0, i32 11, i64 %count
  %size = ptrtoint ptr %end to i64
  ret i64 %size
}

; Start the workers. After a fork this starts afresh, as the child has none.
; If a thread cannot be made, the others take its share.
define void @msir_start(ptr %pool, i64 %count) {
entry:
  %threads = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %wakeup = getelementptr %Pool, ptr %pool, i32 0, i32 10
  %size = call i64 @msir_pool_bytes(i64 %count)
  call ptr @memset(ptr %pool, i32 0, i64 %size)
  store i64 %count, ptr %threads
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %wakeup, ptr null)
  br label %test
test:
  %number = phi i64 [1, %entry], [%next, %create]
  %more = icmp slt i64 %number, %count
  br i1 %more, label %create, label %done
create:
  %share = getelementptr %Pool, ptr %pool, i32 0, i32 11, i64 %number
  %owner = getelementptr %Share, ptr %share, i32 0, i32 1
  %own = getelementptr %Share, ptr %share, i32 0, i32 2
  %started = getelementptr %Share, ptr %share, i32 0, i32 3
  %handle = getelementptr %Share, ptr %share, i32 0, i32 4
  store ptr %pool, ptr %owner
  store i64 %number, ptr %own
  %status = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %share)
  %succeeded = icmp eq i32 %status, 0
  store i1 %succeeded, ptr %started
  %next = add i64 %number, 1
  br label %test
done:
  ret void
}

; End the workers of a pool that has no job.
define void @msir_stop(ptr %pool) {
entry:
  %threads = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %stopping = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %wakeup = getelementptr %Pool, ptr %pool, i32 0, i32 10
  %count = load i64, ptr %threads
  store atomic i64 1, ptr %stopping monotonic, align 8
  call void @announce(ptr %pool)
  br label %test
test:
  %number = phi i64 [1, %entry], [%next, %look], [%next, %join]
  %more = icmp slt i64 %number, %count
  br i1 %more, label %look, label %done
look:
  %next = add i64 %number, 1
  %started = getelementptr %Pool, ptr %pool, i32 0, i32 11, i64 %number, i32 3
  %is_running = load i1, ptr %started
  br i1 %is_running, label %join, label %test
join:
  %handle = getelementptr %Pool, ptr %pool, i32 0, i32 11, i64 %number, i32 4
  %thread = load ptr, ptr %handle
  call i32 @pthread_join(ptr %thread, ptr null)
  br label %test
done:
  call i32 @pthread_cond_destroy(ptr %wakeup)
  call i32 @pthread_mutex_destroy(ptr %mutex)
  ret void
}

; Begin a generation, and wake the workers that sleep.
define internal void @announce(ptr %pool) {
entry:
  %generation = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %sleepers = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %wakeup = getelementptr %Pool, ptr %pool, i32 0, i32 10
  atomicrmw add ptr %generation, i64 1 seq_cst
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %done, label %wake
wake:
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %wakeup)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %done
done:
  ret void
}

define internal void @deal(ptr %pool, i64 %chunks) {
entry:
  %threads = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %count = load i64, ptr %threads
  br label %next
next:
  %share = phi i64 [0, %entry], [%following, %next]
  %field = getelementptr %Pool, ptr %pool, i32 0, i32 11, i64 %share
  store atomic i64 %chunks, ptr %field release, align 8
  %following = add i64 %share, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %done
done:
  ret void
}

define void @msir_parallel_for(ptr %host, ptr %job, ptr %arguments, i64 %total) {
entry:
  %pool_field = getelementptr %Host, ptr %host, i32 0, i32 5
  %pool = load ptr, ptr %pool_field
  %kernel = getelementptr %Pool, ptr %pool, i32 0, i32 0
  %buffers = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %iterations = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %threads = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %busy = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %unfinished = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %count = load i64, ptr %threads
  %single = icmp eq i64 %count, 1
  br i1 %single, label %alone, label %claim
claim:
  %was_busy = atomicrmw xchg ptr %busy, i64 1 acquire
  %free = icmp eq i64 %was_busy, 0
  br i1 %free, label %publish, label %alone
alone:
  call void %job(ptr %arguments, i64 0, i64 %total, i64 0)
  ret void
publish:
  store ptr %job, ptr %kernel
  store ptr %arguments, ptr %buffers
  store i64 %total, ptr %iterations
  %chunks = mul i64 %count, 8
  store atomic i64 %chunks, ptr %unfinished monotonic, align 8
  call void @deal(ptr %pool, i64 8)
  call void @announce(ptr %pool)
  call void @work(ptr %pool, i64 0)
  br label %wait
wait:
  %spins = phi i64 [0, %publish], [%spun, %pause]
  %pending = load atomic i64, ptr %unfinished acquire, align 8
  %finished = icmp eq i64 %pending, 0
  br i1 %finished, label %done, label %pause
pause:
  %spun = call i64 @spin(i64 %spins)
  br label %wait
done:
  store atomic i64 0, ptr %busy release, align 8
  ret void
}

; `memcpy`, with the cache lines shared among the threads.
define void @msir_copy(ptr %host, ptr %target, ptr %source, i64 %size) {
  %job = alloca {ptr, ptr, i64}
  %1 = insertvalue {ptr, ptr, i64} poison, ptr %target, 0
  %2 = insertvalue {ptr, ptr, i64} %1, ptr %source, 1
  %3 = insertvalue {ptr, ptr, i64} %2, i64 %size, 2
  store {ptr, ptr, i64} %3, ptr %job
  %rounded = add i64 %size, 63
  %lines = lshr i64 %rounded, 6
  call void @msir_parallel_for(ptr %host, ptr @copy_lines, ptr %job, i64 %lines)
  ret void
}

define internal void @copy_lines(ptr %job, i64 %first, i64 %end, i64 %thread) {
  %fields = load {ptr, ptr, i64}, ptr %job
  %target = extractvalue {ptr, ptr, i64} %fields, 0
  %source = extractvalue {ptr, ptr, i64} %fields, 1
  %size = extractvalue {ptr, ptr, i64} %fields, 2
  %start = shl i64 %first, 6
  %boundary = shl i64 %end, 6
  %stop = call i64 @llvm.umin.i64(i64 %boundary, i64 %size)
  %count = sub i64 %stop, %start
  %to = getelementptr i8, ptr %target, i64 %start
  %from = getelementptr i8, ptr %source, i64 %start
  call ptr @memcpy(ptr %to, ptr %from, i64 %count)
  ret void
}

; Count a spin, and now and then let another thread have the CPU.
define internal i64 @spin(i64 %spins) {
  %next = add i64 %spins, 1
  %phase = and i64 %next, 1023
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret i64 %next
}

define internal void @work(ptr %pool, i64 %own) {
entry:
  %kernel = getelementptr %Pool, ptr %pool, i32 0, i32 0
  %buffers = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %iterations = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %threads = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %unfinished = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %count = load i64, ptr %threads
  br label %next_share
next_share:
  %visited = phi i64 [0, %entry], [%following, %move_on]
  %unwrapped = add i64 %own, %visited
  %share = urem i64 %unwrapped, %count
  %field = getelementptr %Pool, ptr %pool, i32 0, i32 11, i64 %share
  br label %look
look:
  %finished = phi i64 [0, %next_share], [%finished, %claim], [%one_more, %finish]
  %remaining = load atomic i64, ptr %field monotonic, align 8
  %none = icmp eq i64 %remaining, 0
  br i1 %none, label %exhausted, label %claim
claim:
  %fewer = sub i64 %remaining, 1
  %swap = cmpxchg ptr %field, i64 %remaining, i64 %fewer acquire monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %measure, label %look
measure:
  %total = load i64, ptr %iterations
  %parts = mul i64 %count, 64
  %share_start = mul i64 %share, 64
  %share_end = add i64 %share_start, 64
  %parts_from_first = mul i64 %remaining, %remaining
  %parts_from_end = mul i64 %fewer, %fewer
  %first_part = sub i64 %share_end, %parts_from_first
  %end_part = sub i64 %share_end, %parts_from_end
  %scaled_first = mul i64 %first_part, %total
  %scaled_end = mul i64 %end_part, %total
  %first = udiv i64 %scaled_first, %parts
  %end = udiv i64 %scaled_end, %parts
  %empty = icmp eq i64 %first, %end
  br i1 %empty, label %finish, label %run
run:
  %job = load ptr, ptr %kernel
  %arguments = load ptr, ptr %buffers
  call void %job(ptr %arguments, i64 %first, i64 %end, i64 %own)
  br label %finish
finish:
  %one_more = add i64 %finished, 1
  br label %look
exhausted:
  %has_finished = icmp ne i64 %finished, 0
  br i1 %has_finished, label %report, label %move_on
; All threads write this count, so its cache line is fetched once for a share and not for each chunk.
report:
  atomicrmw sub ptr %unfinished, i64 %finished release
  br label %move_on
move_on:
  %following = add i64 %visited, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next_share, label %done
done:
  ret void
}

; Spin for some hundreds of microseconds after a job, and then sleep until the next.
define internal ptr @worker(ptr %share) {
entry:
  %owner = getelementptr %Share, ptr %share, i32 0, i32 1
  %number = getelementptr %Share, ptr %share, i32 0, i32 2
  %own = load i64, ptr %number
  %pool = load ptr, ptr %owner
  %stopping = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %generation = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %sleepers = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %wakeup = getelementptr %Pool, ptr %pool, i32 0, i32 10
  br label %job
job:
  %seen = load atomic i64, ptr %generation acquire, align 8
  %asked = load atomic i64, ptr %stopping monotonic, align 8
  %goes_on = icmp eq i64 %asked, 0
  br i1 %goes_on, label %serve, label %stop
stop:
  ret ptr null
serve:
  call void @work(ptr %pool, i64 %own)
  br label %watch
watch:
  %spins = phi i64 [0, %serve], [%spun, %pause]
  %now = load atomic i64, ptr %generation monotonic, align 8
  %same = icmp eq i64 %now, %seen
  br i1 %same, label %pause, label %job
pause:
  %spun = call i64 @spin(i64 %spins)
  %patient = icmp slt i64 %spun, 200000
  br i1 %patient, label %watch, label %rest
rest:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  br label %check
check:
  %later = load atomic i64, ptr %generation seq_cst, align 8
  %still = icmp eq i64 %later, %seen
  br i1 %still, label %sleep, label %rise
sleep:
  call i32 @pthread_cond_wait(ptr %wakeup, ptr %mutex)
  br label %check
rise:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %job
}
