// RUN: ms-opt "%s" --split-input-file -p 'ge-tile-rows{rows=16}' | filecheck "%s"

// A sum over the rows accumulates, and the 5 rows that are left get code of their own.
// CHECK-LABEL: @remainder
// CHECK:       scf.while
// CHECK:         ge.Contract{{.*}} : tensor<16x2053xf32>
// CHECK:         %[[SHARE:.*]] = ge.Contract{{.*}} : tensor<2053x8xf32>
// CHECK:         ge.Add(x1 = %{{.*}}, x2 = %[[SHARE]])
// CHECK:         scf.yield
// CHECK:       ge.Contract{{.*}} : tensor<5x2053xf32>
func.func @remainder(%q: tensor<2053x8xf32>) -> (tensor<2053x8xf32>, tensor<2053x8xf32>) {
  %s = ge.Contract(x1 = %q, x2 = %q) {equation = "id,jd->ij"} : tensor<2053x2053xf32>
  %p = ge.Tanh(x = %s) : tensor<2053x2053xf32>
  %rows = ge.Contract(x1 = %p, x2 = %q) {equation = "ij,jd->id"} : tensor<2053x8xf32>
  %columns = ge.Contract(x1 = %p, x2 = %q) {equation = "ij,id->jd"} : tensor<2053x8xf32>
  func.return %rows, %columns : tensor<2053x8xf32>, tensor<2053x8xf32>
}

// -----

// A product with a weight is linear in the input already.
// CHECK-LABEL: @layer
// CHECK-NOT:   scf.while
// CHECK:       func.return
func.func @layer(%x: tensor<4096x8xf32>, %w: tensor<4096x8xf32> {ge.weight = "w"}) -> tensor<4096x8xf32> {
  %h = ge.Contract(x1 = %x, x2 = %w) {equation = "id,jd->ij"} : tensor<4096x4096xf32>
  %y = ge.Contract(x1 = %h, x2 = %w) {equation = "ij,jd->id"} : tensor<4096x8xf32>
  func.return %y : tensor<4096x8xf32>
}
