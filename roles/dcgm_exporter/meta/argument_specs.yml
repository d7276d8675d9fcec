---
argument_specs:
  main:
    short_description: DCGM, and its exporter in a container
    options:
      dcgm_exporter_gpus:
        description: >-
          How many GPUs must be in the metrics, by default the profile's count. With 0, the role does nothing.
        type: int
      dcgm_exporter_dcgm_version:
        description: The version of all of DCGM's packages.
        type: str
        default: 4.5.2
      dcgm_exporter_cuda_major:
        description: The driver's major version of CUDA, by default 13 from driver 580 and 12 before.
        type: int
      dcgm_exporter_repository:
        description: A flat apt repository, by default the driver's. Empty if the node has one already.
        type: str
      dcgm_exporter_key:
        description: The URL of that repository's key, by default the driver's.
        type: str
      dcgm_exporter_registry:
        description: Where the image comes from, by default nvcr.io or its mirror on rackctl_cache_host.
        type: str
      dcgm_exporter_image:
        description: The image in that registry.
        type: str
        default: nvidia/k8s/dcgm-exporter:4.5.3-4.8.2-distroless
      dcgm_exporter_port:
        description: The port to listen on.
        type: int
        default: 9400
      dcgm_exporter_extra_counters:
        description: Further lines of the counters file, each as FIELD, TYPE, HELP.
        type: list
        elements: str
        default: []
