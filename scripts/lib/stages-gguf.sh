# Real models, and llama.cpp as their oracle. Sourced by scripts/test.

: "${LLAMA_PREFIX:=$BUILD/tools/llama}" "${MODELS:=$BUILD/models}"

# Puts SmolLM2-135M-Instruct in $MODELS: its Hugging Face folder, and smollm2-TYPE.gguf for four types.
need_models() {
    local name=SmolLM2-135M-Instruct file type python=$BUILD/tools/gguf-python
    need_conda "$LLAMA_PREFIX" llama-quantize 'llama.cpp=*=cpu*'
    mkdir -p "$MODELS/$name"
    for file in config.json generation_config.json tokenizer.json tokenizer_config.json model.safetensors; do
        [ ! -f "$MODELS/$name/$file" ] || continue
        say "Downloading $name/$file"
        curl -fsSL -o "$MODELS/unfinished" "${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/$name/resolve/main/$file"
        mv "$MODELS/unfinished" "$MODELS/$name/$file"
    done
    if [ ! -f "$MODELS/smollm2-F16.gguf" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        say "Installing gguf and safetensors into $python"
        python3 -m venv "$python"
        "$python/bin/pip" install -q --disable-pip-version-check gguf safetensors
        "$python/bin/python" scripts/lib/hf_to_gguf.py "$MODELS/$name" "$MODELS/unfinished"
        mv "$MODELS/unfinished" "$MODELS/smollm2-F16.gguf"
    fi
    for type in Q8_0 Q4_0 Q4_K_M; do
        [ ! -f "$MODELS/smollm2-$type.gguf" ] || continue
        say "Quantizing to $type"
        "$LLAMA_PREFIX/bin/llama-quantize" "$MODELS/smollm2-F16.gguf" "$MODELS/unfinished" $type >"$MODELS/log" 2>&1 ||
            fail "llama-quantize failed; see $MODELS/log"
        mv "$MODELS/unfinished" "$MODELS/smollm2-$type.gguf"
    done
}

stage_tokenizer() {
    need_models
    LLAMA_PREFIX=$LLAMA_PREFIX MODELS=$MODELS cargo test --release --workspace --test llm against_llama_cpp -- --ignored
}
