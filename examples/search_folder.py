"""An agent that searches a folder: search_folder.py FOLDER QUESTION."""

import sys

from inferna import LLM
from inferna.agents import Answered, ConstrainedAgent, Stopped, ToolCalled
from inferna.rag import RAG, create_rag_tool

folder, question = sys.argv[1:]
with RAG() as rag, LLM() as llm:
    rag.sync(folder)
    search = create_rag_tool(rag, "search_files", "Searches the user's files.")
    for event in ConstrainedAgent(llm, [search]).stream(question):
        match event:
            case ToolCalled(call):
                print("Searching for:", call.arguments["query"])
            case Answered(result) | Stopped(result):
                print(result)
