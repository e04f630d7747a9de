"""The answers, which the API and the page both show. They come from the same core as the commands'."""
