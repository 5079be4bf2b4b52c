"""Real prose that every Python installation has: the chapter "Execution model" of the language reference."""

import pydoc_data.topics

TEXT = " ".join(pydoc_data.topics.topics["execmodel"].split())
