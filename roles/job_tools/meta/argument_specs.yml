---
argument_specs:
  main:
    short_description: py-spy, and the flight recorder's settings for jobs to source
    options:
      job_tools_enabled:
        description: While this is false, the role does nothing.
        type: bool
        default: false
      job_tools_py_spy_url:
        description: A wheel of py-spy, such as a copy on your own mirror. If it is empty, py-spy is left as it is.
        type: str
        default: "https://files.pythonhosted.org/packages/67/48/7e1e82c5e8f8d8c26c1c0be4e4ea47e546ea473ac56c7b69cf61b0495bd8/\
          py_spy-0.4.4-py2.py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl"
      job_tools_py_spy_sha256:
        description: The checksum of the program in the wheel, which is what `sha256sum` prints for the installed py-spy.
        type: str
        default: a942634cb227b4e7104a2236462534c0ac4613e503f8a0e89a91e95ade0a7beb
      job_tools_proxy:
        description: The proxy for the download. `auto` is apt's for that host, and an empty string is none.
        type: str
        default: auto
      job_tools_recorder_entries:
        description: How many operations each rank's flight recorder keeps.
        type: int
        default: 2000
