"""The parts of `install_horovod`: its tools, the headers that it supplies, and what a build with NCCL needs."""
