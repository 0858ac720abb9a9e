"""The page of `incqa demo`. Only `app` needs Gradio."""
