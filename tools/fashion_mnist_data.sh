#!/usr/bin/env bash
# fashion_mnist_data.sh DOWNLOADS [FOLDER]
#
# Prints a folder that holds Fashion-MNIST: FOLDER if it is given, else that of Debian's package,
# else DOWNLOADS, filled from the dataset's own site or from the mirror $FASHION_MNIST_URL.
set -euo pipefail

tools=$(dirname "$0")
site=${FASHION_MNIST_URL:-http://fashion-mnist.s3-website.eu-central-1.amazonaws.com}

if [[ -n ${2:-} ]]; then
    echo "$2"
elif [[ -z ${FASHION_MNIST_URL:-} ]] && "$tools/setup.sh" packages data; then
    echo /usr/share/datasets/fashion-mnist
else
    echo "setup: using a download of Fashion-MNIST in $1" >&2
    "$tools/setup.sh" packages download
    "$tools/download.sh" "$site" "$tools/fashion_mnist.sha256" "$1"
    echo "$1"
fi
