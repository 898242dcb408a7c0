# Seatrial with all that its benchmarks use. See docs/containers.md.
#   podman build --build-arg STACK=cuda --tag localhost/seatrial --file Containerfile .
FROM python:3.12-slim

# cpu, cuda or rocm. A build of torch brings its own GPU libraries, and the host the driver.
ARG STACK=cpu

# Triton compiles its launcher with gcc.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fio gcc ibverbs-providers libc6-dev perftest \
    && rm -rf /var/lib/apt/lists/*

COPY constraints.txt /tmp/constraints.txt
RUN case "$STACK" in \
        cuda) index="" ;; \
        cpu) index="--index-url=https://download.pytorch.org/whl/cpu" ;; \
        rocm) index="--index-url=https://download.pytorch.org/whl/rocm7.2" ;; \
        *) echo "STACK is cpu, cuda or rocm, not '$STACK'" >&2; exit 1 ;; \
    esac \
    && pip install --no-cache-dir $index $(grep -E '^torch(vision)?==' /tmp/constraints.txt)

COPY . /opt/seatrial
RUN pip install --no-cache-dir --constraint /tmp/constraints.txt '/opt/seatrial[models]'
