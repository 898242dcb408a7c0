# An image for the ranks of the storage suite. See docs/containers.md.
#   podman build --tag localhost/seatrial --file Containerfile .
FROM python:3.12-slim

# Seatrial's own code is mounted when a rank starts, so only what a rank imports is installed.
# reader.data_loader=pytorch needs --build-arg EXTRA=torch.
ARG EXTRA=""
COPY constraints.txt /tmp/constraints.txt
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt \
    clustershell cryptography fastcrc mpi4py mpich numpy nvidia-ml-py pillow psutil pydantic ${EXTRA}
