---
job_tools_enabled: false
job_tools_py_spy_url: "https://files.pythonhosted.org/packages/67/48/7e1e82c5e8f8d8c26c1c0be4e4ea47e546ea473ac56c7b69cf61b0495bd8/\
  py_spy-0.4.4-py2.py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl"
job_tools_py_spy_sha256: a942634cb227b4e7104a2236462534c0ac4613e503f8a0e89a91e95ade0a7beb
job_tools_proxy: auto
job_tools_recorder_entries: 2000
