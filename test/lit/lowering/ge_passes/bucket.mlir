// RUN: ms-opt "%s" --split-input-file -p 'ge-bucket-reductions{bucket_bytes=32}' | filecheck %s
// RUN: ms-opt "%s" --split-input-file -p to-loop | ms-opt --split-input-file | filecheck %s --check-prefix LOOP

// The last two gradients fill a bucket, which is on its way while the first is computed.
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %dc = ge.Exp(x = %x) : tensor<4xf32>
  %db = ge.Sin(x = %dc) : tensor<4xf32>
  %da = ge.Cos(x = %db) : tensor<4xf32>
  %a = ge.HcomAllReduce(x = %da) {reduction = "sum", group = "g"} : tensor<4xf32>
  %b = ge.HcomAllReduce(x = %db) {reduction = "sum", group = "g"} : tensor<4xf32>
  %c = ge.HcomAllReduce(x = %dc) {reduction = "sum", group = "g"} : tensor<4xf32>
  func.return %a, %b, %c : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK:      %db = ge.Sin
// CHECK-NEXT: ge.HcomAllReduceStart(x = [%dc, %db]) {reduction = "sum", group = "g", bucket = 0}
// CHECK-NEXT: %da = ge.Cos
// CHECK-NEXT: ge.HcomAllReduceStart(x = [%da]) {reduction = "sum", group = "g", bucket = 1}
// CHECK-NEXT: %[[C:\w+]], %[[B:\w+]] = ge.HcomAllReduceDone() {group = "g", bucket = 0, shapes = {{.*}}
// CHECK-NEXT: %[[A:\w+]] = ge.HcomAllReduceDone() {group = "g", bucket = 1, {{.*}}
// CHECK-NEXT: func.return %[[A]], %[[B]], %[[C]]

// LOOP:      loop.collective (%{{\w+}}, %{{\w+}}, %{{\w+}}) -> () {kind = "start", group = "g", reduction = "sum", tag = 0 : i64}
// LOOP-NEXT: loop.collective () -> (%{{\w+}}, %{{\w+}}, %{{\w+}}) {kind = "finish", group = "g", tag = 0 : i64}

// -----

// A start stays below another collective, and a reduction that needs another's result waits for it.
// An unused one stays, and is not merged with its twin.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %unused = ge.HcomAllReduce(x = %x) {reduction = "sum", group = "g", fusion = 0} : tensor<2xf32>
  %twin = ge.HcomAllReduce(x = %x) {reduction = "sum", group = "g", fusion = 0} : tensor<2xf32>
  %a = ge.HcomAllReduce(x = %x) {reduction = "sum", group = "g"} : tensor<2xf32>
  %b = ge.HcomAllReduce(x = %a) {reduction = "sum", group = "g"} : tensor<2xf32>
  func.return %b : tensor<2xf32>
}

// CHECK:      %twin = ge.HcomAllReduce
// CHECK-NEXT: ge.HcomAllReduceStart(x = [%x])
// CHECK-NEXT: %[[FIRST:\w+]] = ge.HcomAllReduceDone()
// CHECK-NEXT: ge.HcomAllReduceStart(x = [%[[FIRST]]])
// CHECK-NEXT: ge.HcomAllReduceDone()

// LOOP: kind = "all_reduce"
// LOOP: kind = "all_reduce"
// LOOP: kind = "start"
