# Four nodes with three ports each. Every pair has a cable of its own, and so RDMA with no switch and no firmware setting.
name: full-mesh
layout: mesh
nodes: [n1, n2, n3, n4]
cables:
  - [n1:enp1s0f0np0, n2:enp1s0f0np0]
  - [n3:enp1s0f0np0, n4:enp1s0f0np0]
  - [n1:enp1s0f1np1, n3:enp1s0f1np1]
  - [n2:enp1s0f1np1, n4:enp1s0f1np1]
  - [n1:enp2s0f0np0, n4:enp2s0f0np0]
  - [n2:enp2s0f0np0, n3:enp2s0f0np0]
