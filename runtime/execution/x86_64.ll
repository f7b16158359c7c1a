; The words of flags that `lowering/targets/processors.py` numbers.

define internal { i32, i32, i32, i32 } @cpuid(i32 %leaf, i32 %part) {
  %words = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 %leaf, i32 %part)
  ret { i32, i32, i32, i32 } %words
}

define void @msir_processor_flags(ptr %flags) {
entry:
  %leaves = call { i32, i32, i32, i32 } @cpuid(i32 0, i32 0)
  %basic = call { i32, i32, i32, i32 } @cpuid(i32 1, i32 0)
  %structured = call { i32, i32, i32, i32 } @cpuid(i32 7, i32 0)
  %later = call { i32, i32, i32, i32 } @cpuid(i32 7, i32 1)
  %extended = call { i32, i32, i32, i32 } @cpuid(i32 u0x80000001, i32 0)
  %last_leaf = extractvalue { i32, i32, i32, i32 } %leaves, 0
  %basic_c = extractvalue { i32, i32, i32, i32 } %basic, 2
  %structured_b = extractvalue { i32, i32, i32, i32 } %structured, 1
  %structured_c = extractvalue { i32, i32, i32, i32 } %structured, 2
  %later_a = extractvalue { i32, i32, i32, i32 } %later, 0
  %extended_c = extractvalue { i32, i32, i32, i32 } %extended, 2
  %0 = insertvalue [6 x i32] zeroinitializer, i32 %basic_c, 0
  %1 = insertvalue [6 x i32] %0, i32 %extended_c, 1
  store [6 x i32] %1, ptr %flags
  ; Without leaf 7, or without OSXSAVE, there is no AVX2, and `xgetbv` would be illegal.
  %has_leaf = icmp uge i32 %last_leaf, 7
  %saving = and i32 %basic_c, u0x8000000
  %saves = icmp ne i32 %saving, 0
  %is_recent = and i1 %has_leaf, %saves
  br i1 %is_recent, label %recent, label %done
recent:
  %enabled = call { i32, i32 } asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %registers = extractvalue { i32, i32 } %enabled, 0
  %2 = insertvalue [6 x i32] %1, i32 %structured_b, 2
  %3 = insertvalue [6 x i32] %2, i32 %structured_c, 3
  %4 = insertvalue [6 x i32] %3, i32 %later_a, 4
  %5 = insertvalue [6 x i32] %4, i32 %registers, 5
  store [6 x i32] %5, ptr %flags
  br label %done
done:
  ret void
}
