---
infiniband_is_doca: "{{ infiniband_stack == 'doca' }}"
infiniband_modules: [mlx5_ib, ib_uverbs, ib_umad, rdma_ucm]
