#!/bin/sh
# Installs what tests/deploy needs beyond the project's environment, into DIR:
#   tensorrt-10, tensorrt-11   NVIDIA's real bindings for TensorRT, CUDA and NVML, to check the names we use
#   board                      Python 3.10 with numpy and ONNX Runtime but no torch, as on JetPack 6
# Usage: .ci/deploy-tools.sh PYTHON DIR, then run the tests with ORBITAL_BENCH_TEST_TOOLS=DIR.
set -eu
python=$1
mkdir -p "$2"
tools=$(cd "$2" && pwd)

bindings() {
    major=${1%%.*}
    target=$tools/tensorrt-$major
    [ -e "$target/tensorrt_bindings/libnvinfer.so.$major" ] && return
    "$python" -m pip install --quiet --upgrade --no-deps --no-compile --only-binary :all: --target "$target" \
        "tensorrt-cu12-bindings==$1" "cuda-bindings==$2.*" cuda-pathfinder nvidia-ml-py
    # The bindings import once the libraries they link to exist. Empty functions will do: nothing is built.
    nm -D -u "$target"/tensorrt_bindings/tensorrt.so |
        awk '$2 ~ /_INTERNAL$|^get.*(Registry|Version)$|^initLibNvInfer/ { print "void *" $2 "(void) { return 0; }" }' \
            >"$target/empty.c"
    for library in nvonnxparser nvinfer_plugin nvinfer; do
        cc -shared -fPIC -o "$target/tensorrt_bindings/lib$library.so.$major" "$target/empty.c"
    done
}

board() {
    [ -e "$tools/board/ready" ] && return
    for found in python3.10 "$(pyenv root 2>/dev/null || true)"/versions/3.10.*/bin/python ""; do
        "$found" -c "import ensurepip" 2>/dev/null && break
    done
    if [ -z "$found" ]; then
        micromamba create --quiet -y -p "$tools/python-3.10" -c conda-forge python=3.10
        found=$tools/python-3.10/bin/python
    fi
    "$found" -m venv --clear --without-pip "$tools/board"
    "$python" -m pip --python "$tools/board/bin/python" install --quiet --no-compile --no-deps \
        --only-binary :all: "numpy<2" onnxruntime
    touch "$tools/board/ready"
}

bindings 10.3.0 12
bindings 11.4.0.106 13
board
