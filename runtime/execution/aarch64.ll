; The words of flags that `lowering/targets/processors.py` numbers: AT_HWCAP and AT_HWCAP2.

declare i64 @getauxval(i64)

define void @msir_processor_flags(ptr %flags) {
  %first = call i64 @getauxval(i64 16)
  %second = call i64 @getauxval(i64 26)
  %first_word = trunc i64 %first to i32
  %second_word = trunc i64 %second to i32
  %1 = insertvalue [6 x i32] zeroinitializer, i32 %first_word, 0
  %2 = insertvalue [6 x i32] %1, i32 %second_word, 1
  store [6 x i32] %2, ptr %flags
  ret void
}
