"""Programs that call a model themselves, through the OpenAI SDK or LangChain, run as workflows without an edit."""
