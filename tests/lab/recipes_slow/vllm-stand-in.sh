#!/bin/sh
# Stands in for `vllm serve` in the image: reads the model, passes RDMA as NCCL would, and on the first node serves HTTP.
set -eu
echo "vllm $*"
cat /root/.cache/huggingface/hub/models--*/snapshots/*/model.safetensors
sh /usr/local/bin/torchrun
case $* in
*--headless*) exec sleep 9000 ;;
esac
mkdir /www
echo "$MASTER_PORT" >/www/index.html
exec httpd -f -p 127.0.0.1:8000 -h /www
