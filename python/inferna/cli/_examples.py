"""What each command's help leads with."""

_TEXT = "max_tokens temperature response_format reasoning n_ctx"
_IMAGE = "negative_prompt width height sample_steps cfg_scale seed"

# The options that `--help` shows, besides the command's own flags.
COMMON = {
    "gen": _TEXT,
    "chat": _TEXT,
    "run": _TEXT,
    "serve": "host port api_key serve_webui models_dir idle_timeout n_ctx n_parallel",
    "batch": "max_tokens temperature response_format choices",
    "embed": "kind truncate",
    "rag": "max_tokens temperature",
    "transcribe": "language translate keywords by_channel word_timestamps",
    "sd txt2img": f"{_IMAGE} batch_count hires_scale",
    "sd img2img": f"{_IMAGE} strength",
    "sd inpaint": f"{_IMAGE} strength",
    "sd video": f"{_IMAGE} video_frames fps",
    "sd upscale": "n_threads",
    "memory": "n_ctx cache_type",
    "bench": "n_threads devices n_gpu_layers",
}

EXAMPLES = {
    "": """
        inferna gen "Why is the sky blue?"
        inferna chat qwen3:4b
        inferna serve -m qwen3:4b -w
        inferna help chat
    """,
    "gen": """
        inferna gen "Why is the sky blue?"
        inferna gen -m qwen3:4b "Summarise this." -f report.pdf
        git diff | inferna gen "Describe this change." -f -
    """,
    "chat": """
        inferna chat qwen3:4b
        inferna chat qwen3:4b -s "Answer in French."
        inferna chat gemma3:4b "What is this?" -f photo.jpg
    """,
    "run": """
        inferna run qwen3:4b
        inferna run qwen3:4b "Summarise this." -f notes.txt
    """,
    "serve": """
        inferna serve                    # every model in the cache
        inferna serve -m qwen3:4b -w     # with a chat page
        inferna serve --port 11434       # for Ollama's clients
    """,
    "ps": "inferna ps --url http://127.0.0.1:11434",
    "stop": "inferna stop qwen3:4b",
    "batch": """
        inferna batch prompts.jsonl -o replies.jsonl -m qwen3:4b
        inferna batch reviews.csv -o out.csv -p "Summarise: {text}"
    """,
    "embed": """
        inferna embed -t "hello world"
        inferna embed --similarity cats -f lines.txt --threshold 0.5
    """,
    "rag": """
        inferna rag -d notes/ --db notes.db -p "When is the boiler due?"
        inferna rag --db notes.db --cite        # a conversation
        inferna rag --db notes.db --search -p boiler --json
    """,
    "transcribe": """
        inferna transcribe talk.m4a
        inferna transcribe talk.m4a -m whisper:small -o talk.srt
        inferna transcribe --mic
    """,
    "tts": """
        inferna tts -p "Hello world" -o hello.wav
        inferna tts -f chapter.txt --speed 1.2
    """,
    "sd": """
        inferna sd txt2img -m sd-turbo -p "a lighthouse at dusk"
        inferna help sd txt2img
    """,
    "sd txt2img": 'inferna sd txt2img -m sd-turbo -p "a lighthouse" -o out.png',
    "sd img2img": 'inferna sd img2img -m sd-turbo -i sketch.png -p "in oils"',
    "sd inpaint": 'inferna sd inpaint -m model.gguf -i room.jpg --mask mask.png -p "a sea view"',
    "sd upscale": "inferna sd upscale -m RealESRGAN_x4plus.pth -i small.png -o large.png",
    "sd video": 'inferna sd video -m ./Wan2.1-T2V-1.3B-Diffusers -p "waves" -o waves.gif',
    "sd convert": "inferna sd convert -m model.safetensors -o model.gguf --type q8_0",
    "sd info": "inferna sd info -m model.gguf",
    "pull": """
        inferna pull qwen3:4b
        inferna pull unsloth/Qwen3-0.6B-GGUF:Q8_0
    """,
    "list": """
        inferna ls
        inferna ls --names     # the short names, for `inferna pull`
    """,
    "rm": """
        inferna rm qwen3:4b
        inferna rm qwen3:4b:Q8_0     # only this type
    """,
    "show": "inferna show qwen3:4b",
    "convert": "inferna convert ./my-finetune -o mine.gguf --type Q4_K_M",
    "memory": "inferna memory qwen3:4b -c 32768 --vram 8000",
    "info": "inferna info",
    "check": """
        inferna check
        inferna check --device CUDA0 --only Q4_K
    """,
    "bench": """
        inferna bench qwen3:4b
        inferna bench model.gguf --streams 16 -p 1024 -n 128
    """,
    "completion": """
        eval "$(inferna completion bash)"     # in ~/.bashrc
        eval "$(inferna completion zsh)"      # in ~/.zshrc, after compinit
        inferna completion fish | source      # in ~/.config/fish/config.fish
    """,
    "help": "inferna help sd txt2img",
}
