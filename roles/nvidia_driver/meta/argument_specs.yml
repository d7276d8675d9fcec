---
argument_specs:
  main:
    short_description: NVIDIA's data-centre driver, Fabric Manager, GPUDirect RDMA, and ACS off
    options:
      nvidia_driver_gpus:
        description: How many GPUs the node has, by default the profile's count. With 0, the role does nothing.
        type: int
      nvidia_driver_version:
        description: The full version, which Fabric Manager gets too.
        type: str
        default: 580.126.16
      nvidia_driver_pinning_packages:
        description: Installed first, by default NVIDIA's pins for that version. Empty for a version that has none.
        type: list
        elements: str
      nvidia_driver_packages:
        description: The driver's packages. All get that version.
        type: list
        elements: str
        default: [nvidia-open]
      nvidia_driver_repository:
        description: A flat apt repository, by default NVIDIA's CUDA one. Empty if the node has one already.
        type: str
      nvidia_driver_key:
        description: The URL of that repository's key, by default beside it.
        type: str
      nvidia_driver_held_packages:
        description: Patterns of the packages to hold. A new kernel would need a new build of the driver.
        type: list
        elements: str
        default: ["*nvidia*", linux-generic*, linux-image-generic*, linux-headers-generic*]
      nvidia_driver_module_options:
        description: Options of the nvidia module, each as NAME=VALUE. They apply from its next load.
        type: list
        elements: str
        default: []
      nvidia_driver_fabric_manager:
        description: Whether the node has NVSwitches. Without Fabric Manager, CUDA then fails with error 802.
        type: bool
        default: true
      nvidia_driver_gpudirect:
        description: The route of GPUDirect RDMA. With auto, peermem where OFED is installed and DMA-BUF elsewhere.
        type: str
        choices: [auto, peermem, dmabuf]
        default: auto
      nvidia_driver_acs_off:
        description: Turn ACS off on the bridges above GPUs and InfiniBand adapters. Virtual machines need it on.
        type: bool
        default: true
