//! What a name that is no option may have meant.

/// One of our names, and what transformers, OpenAI, Ollama, llama.cpp, llama-cpp-python, vLLM,
/// diffusers, Whisper or sentence-transformers call it. A row holds only where ours is known, and
/// the first that holds wins.
const SYNONYMS: &[(&str, &str)] = &[
    ("model_path", "model model_name model_name_or_path repo_id"),
    ("model", "model_path model_name repo_id hf hf_repo"),
    ("system", "sys system_prompt instructions"),
    ("image", "images image_url"),
    ("file", "attachment attach input"),
    ("n_threads", "threads num_thread num_threads cpu_threads"),
    ("devices", "device device_map"),
    (
        "max_tokens",
        "max_new_tokens max_output_tokens num_predict predict",
    ),
    ("max_tokens", "max_length length"),
    ("temperature", "temp"),
    ("typical_p", "typical"),
    ("repeat_last_n", "last_n_tokens_size penalty_last_n"),
    ("mirostat", "mirostat_mode"),
    ("mirostat_tau", "mirostat_ent"),
    ("mirostat_eta", "mirostat_lr"),
    ("dry_multiplier", "no_repeat_ngram_size"),
    ("logit_bias", "sequence_bias bad_words_ids suppress_tokens"),
    ("seed", "generator random_seed"),
    ("logprobs", "output_scores n_probs"),
    (
        "stop_sequences",
        "stop_strings stop_words stopping_criteria reverse_prompt",
    ),
    (
        "truncate",
        "truncation truncate_prompt_tokens context_shift",
    ),
    ("add_bos", "add_special_tokens"),
    (
        "response_format",
        "format schema text_format response_model guided_json",
    ),
    ("response_format", "structured_outputs guided_decoding"),
    ("grammar", "guided_grammar grammar_file"),
    ("regex", "guided_regex"),
    ("choices", "guided_choice"),
    ("tools", "functions"),
    ("tool_choice", "function_call"),
    ("reasoning", "thinking"),
    ("chat_template_kwargs", "reasoning_effort"),
    ("adapters", "lora_request adapter_names"),
    (
        "n_ctx",
        "num_ctx ctx_size context_length context_size context_window max_model_len",
    ),
    (
        "n_batch",
        "num_batch batch_size n_ubatch ubatch_size ub max_num_batched_tokens",
    ),
    ("n_parallel", "parallel num_parallel max_num_seqs"),
    ("n_gpu_layers", "num_gpu gpu_layers ngl"),
    ("split_mode", "tensor_parallel_size"),
    (
        "cache_type",
        "kv_cache_dtype kv_cache_type type_k type_v ctk ctv",
    ),
    ("flash_attn", "flash_attention attn_implementation fa"),
    ("rope_scaling", "rope_scaling_type"),
    ("rope_freq_base", "rope_theta"),
    ("template", "chat_format chat_template"),
    ("prefix_cache", "enable_prefix_caching cache_prompt"),
    (
        "draft_model",
        "assistant_model speculative_model model_draft",
    ),
    ("lora", "lora_path lora_weights lora_modules"),
    ("mmproj", "clip_model_path chat_handler"),
    ("idle_timeout", "keep_alive keepalive"),
    ("allow_origin", "allowed_origins origins cors"),
    ("normalize", "normalize_embeddings"),
    ("pooling", "pooling_mode pooling_type"),
    ("kind", "prompt_name input_type"),
    ("query_prefix", "query_instruction prompts"),
    ("language", "lang"),
    ("translate", "task"),
    ("initial_prompt", "prompt"),
    ("keywords", "hotwords"),
    ("by_channel", "multichannel channels stereo"),
    ("provisional", "interim_results partial partial_results"),
    ("max_line_length", "max_line_width max_len"),
    ("max_lines", "max_line_count"),
    ("beam_size", "num_beams"),
    (
        "word_timestamps",
        "return_timestamps timestamp_granularities",
    ),
    ("skip_silence", "vad vad_filter"),
    ("sample_rate", "sampling_rate"),
    ("format", "output_format response_format"),
    ("output", "output_dir output_file out"),
    ("speaker", "voice"),
    ("sample_steps", "num_inference_steps num_steps steps"),
    ("cfg_scale", "guidance_scale true_cfg_scale cfg"),
    ("image_cfg_scale", "image_guidance_scale"),
    (
        "batch_count",
        "num_images_per_prompt num_images batch_size n",
    ),
    ("sample_method", "sampler sampler_name"),
    ("hires_scale", "hr_scale enable_hr hires hires_fix"),
    ("hires_steps", "hr_second_pass_steps"),
    ("hires_upscaler", "hr_upscaler"),
    ("textual_inversion", "embeddings load_textual_inversion"),
    ("step_cache", "cache_mode"),
    ("max_vram", "stream_layers enable_sequential_cpu_offload"),
    ("strength", "denoising_strength denoise"),
    ("control_strength", "controlnet_conditioning_scale"),
    ("video_frames", "num_frames frames"),
    ("width", "size"),
    ("wtype", "dtype torch_dtype"),
    ("offload_to_cpu", "enable_model_cpu_offload cpu_offload"),
    ("init_image", "image images"),
    ("mask_image", "mask"),
    (
        "on_progress",
        "callback callback_on_step_end progress_callback",
    ),
];

/// What other libraries have an option for, and we do another way. A row holds where its first
/// name, which stands for a kind of model, is known.
const ADVICE: &[(&str, &str, &str)] = &[
    (
        "top_k",
        "image images image_url audio multi_modal_data",
        r#"a picture or recording is a part of a message, such as {"type": "image", "image": ...}"#,
    ),
    (
        "top_k",
        "system system_prompt instructions",
        r#"here it is a message, {"role": "system", "content": ...}"#,
    ),
    (
        "top_k",
        "do_sample greedy",
        "a temperature of 0 turns sampling off",
    ),
    (
        "top_k",
        "n best_of num_return_sequences",
        "repeat the prompt in a batch",
    ),
    (
        "top_k",
        "min_tokens min_new_tokens min_length",
        "ignore_eos keeps a reply from ending",
    ),
    (
        "top_k",
        "options extra_body sampling_params",
        "give each of them by its own name",
    ),
    (
        "n_gpu_layers",
        "dtype torch_dtype quantization load_in_4bit load_in_8bit",
        "a type goes after the model's name, as in NAME:Q4_K_M",
    ),
    (
        "n_gpu_layers",
        "revision",
        "a revision goes after the model's name, as in NAME@v1.0",
    ),
    (
        "pooling",
        "convert_to_numpy convert_to_tensor",
        "the vectors are always a NumPy array",
    ),
];

const MAX_NAME_BYTES: usize = 64;

fn has(names: &str, name: &str) -> bool {
    names.split(' ').any(|one| one == name)
}

/// The one of `known` that `name` stands for in another library, or is a slip for, or starts.
pub fn meant_option<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let mut spellings: Vec<(&str, &'a str)> = known.iter().map(|&own| (own, own)).collect();
    for &(ours, theirs) in SYNONYMS {
        if let Some(&own) = known.iter().find(|&&own| own == ours) {
            spellings.extend(theirs.split(' ').map(|other| (other, own)));
        }
    }
    if let Some(&(_, own)) = spellings.iter().find(|&&(spelling, _)| spelling == name) {
        return Some(own);
    }
    // It is spelt right, for something that is not here.
    if SYNONYMS.iter().any(|row| has(row.1, &name)) || ADVICE.iter().any(|row| has(row.1, &name)) {
        return None;
    }
    let mut best = (0.72, None);
    for (spelling, own) in spellings {
        let score = strsim::normalized_damerau_levenshtein(&name, spelling);
        if score > best.0 {
            best = (score, Some(own));
        }
    }
    let mut longer = known.iter().filter(|own| own.starts_with(name.as_str()));
    match (best.1, longer.next(), longer.next()) {
        (None, Some(&only), None) if name.len() > 2 => Some(only),
        (near, ..) => near,
    }
}

/// What to say after "no such option".
pub(super) fn hint(name: &str, known: &[&str]) -> Option<String> {
    if let Some(meant) = meant_option(name, known) {
        return Some(format!("did you mean {meant}?"));
    }
    ADVICE
        .iter()
        .find(|row| known.contains(&row.0) && has(row.1, name))
        .map(|row| row.2.to_owned())
}
