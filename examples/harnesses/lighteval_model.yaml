model_parameters:
  model_name: openai/vote-4  # LiteLLM's provider, then the strategy
  base_url: http://127.0.0.1:8000/v1
  api_key: unused
  max_model_length: 8192  # without it, LightEval may ask OpenRouter for the length
  cache_dir: results/lighteval-cache
  generation_parameters:
    seed: 1234
