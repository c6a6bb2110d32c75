#!/bin/sh
# A real model for the live tests: SmolLM2-360M under llama.cpp, kept in .cache/live.
#
#   live_model.sh install       fetch what is missing (needs micromamba; the weights are 700 MB)
#   live_model.sh serve [PORT]  serve it on loopback, by default at 8080
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
cache=$root/.cache/live
server=$cache/llama/bin/llama-server
model=$cache/smollm2-360m.gguf

case ${1:-} in
install)
    if [ ! -x "$server" ]; then
        micromamba create --yes --quiet --prefix "$cache/llama" \
            --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
    fi
    if [ ! -f "$model" ]; then
        "${PYTHON:-python3}" -m venv "$cache/convert"
        "$cache/convert/bin/pip" install --quiet gguf==0.19.0 huggingface_hub==2.8.0
        # The 135M model makes no tool calls.
        HF_HUB_DISABLE_TELEMETRY=1 "$cache/convert/bin/hf" download HuggingFaceTB/SmolLM2-360M-Instruct \
            config.json tokenizer.json tokenizer_config.json model.safetensors --local-dir "$cache/weights"
        "$cache/convert/bin/python" "$root/scripts/to_gguf.py" "$cache/weights" "$model.part"
        mv "$model.part" "$model"
        rm -r "$cache/weights" "$cache/convert"
    fi
    ;;
serve)
    # The model's own chat template drops tools.
    exec "$server" --host 127.0.0.1 --port "${2:-8080}" --threads 1 --parallel 1 --ctx-size 2048 \
        --offline --no-webui --model "$model" --jinja --chat-template-file "$root/tests/live/tools.jinja"
    ;;
*)
    echo "usage: $0 install | serve [PORT]" >&2
    exit 2
    ;;
esac
