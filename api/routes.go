package api

import (
	"encoding/json"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/internal/sse"
)

const (
	inSpace        = "/v1/spaces/{space}"
	inConversation = inSpace + "/conversations/{name}"

	eventStream = mediaType(sse.ContentType)
)

func conversationRoutes() []route {
	return []route{
		{method: "GET", path: inSpace + "/conversations", action: Read, serve: (*call).listConversations,
			summary: "List conversations by name", parameters: "after:string limit:integer parent:string", out: conversationList{}},
		{method: "GET", path: inConversation, action: Read, serve: (*call).describeConversation,
			summary: "Describe a conversation", out: core.ConversationInfo{}},
		{method: "DELETE", path: inConversation, action: Admin, serve: (*call).deleteConversation,
			summary: "Erase a conversation", out: core.Erased{}},
		{method: "POST", path: inConversation + "/messages", action: Send, serve: (*call).sendMessage,
			summary: "Send a message", in: core.Input{}, out: accepted{}, status: 202, message: true},
		{method: "POST", path: inConversation + "/continue", action: Send, serve: (*call).continueRun,
			summary: "Go on with a run that failed or was cancelled", in: continueRequest{}, out: accepted{}, status: 202},
		{method: "GET", path: inConversation + "/entries", action: Read, serve: (*call).listEntries,
			summary: "Read a page of history", parameters: "after:integer before:integer limit:integer latest:boolean", out: entryList{}},
		{method: "GET", path: inConversation + "/events", action: Read, serve: (*call).watchConversation,
			summary: "Watch a conversation", parameters: "after:string last:integer", out: eventStream},
		{method: "POST", path: inConversation + "/abort", action: Send, serve: (*call).abortRun,
			summary: "Stop the run and cancel the queue"},
		{method: "PUT", path: inConversation + "/settings", action: Admin, serve: (*call).configure,
			summary: "Replace a conversation's settings", in: core.Settings{}},
		{method: "POST", path: inConversation + "/fork", action: Read, serve: (*call).fork,
			summary: "Fork a conversation", in: forkRequest{}, out: core.ConversationInfo{}, status: 201},
		{method: "POST", path: inConversation + "/reset", action: Send, serve: (*call).reset,
			summary: "Start a new context, with or without a note", in: resetRequest{}},
		{method: "POST", path: inConversation + "/compact", action: Send, serve: (*call).compact,
			summary: "Replace the older context with a summary", in: compactRequest{}},
		{method: "GET", path: inConversation + "/documents/{document}", action: Read, serve: (*call).readDocument,
			summary: "Read a conversation's document", parameters: "key:string", out: friend.RawDocument{}},
		{method: "GET", path: inConversation + "/documents/{document}/events", action: Read, serve: (*call).watchDocument,
			summary: "Watch a conversation's document", parameters: "key:string", out: eventStream},

		{method: "GET", path: inSpace + "/submissions/{id}", action: Read, lookup: true, serve: (*call).awaitSubmission,
			summary: "Describe a submission, or wait for it", parameters: "wait:number seen:string", out: core.SubmissionInfo{}},
		{method: "DELETE", path: inSpace + "/submissions/{id}", action: Send, lookup: true, serve: (*call).withdraw,
			summary: "Withdraw a queued submission"},
		{method: "GET", path: inSpace + "/questions", action: Read, serve: (*call).listQuestions,
			summary: "List the questions that wait for a person", out: questionList{}},
		{method: "POST", path: inSpace + "/questions/{id}/answer", action: Approve, lookup: true, serve: (*call).answer,
			summary: "Answer a question, or approve or deny a call", in: core.Answer{}},
	}
}

func spaceRoutes() []route {
	return []route{
		{method: "GET", path: "/v1/spaces", action: Admin, spaceless: true, serve: (*call).listSpaces,
			summary: "List the spaces, on a host that can", out: spaceList{}},
		{method: "GET", path: inSpace, action: Read, serve: (*call).describeSpace,
			summary: "Show the model, and today's spending against its budget", out: spaceInfo{}},
		{method: "POST", path: inSpace + "/tokens", action: Admin, guard: (*call).mayMint, spaceless: true, serve: (*call).mintToken,
			summary: "Mint a scoped token", in: tokenRequest{}, out: mintedToken{}, status: 201},
		{method: "POST", path: inSpace + "/prune", action: Admin, serve: (*call).prune,
			summary: "Drop finished work by age", in: pruneRequest{}, out: core.Pruned{}},

		{method: "GET", path: inSpace + "/tasks", action: Read, serve: (*call).listTasks,
			summary: "List tasks, parents first", parameters: "ended:boolean after:string limit:integer", out: taskList{}},
		{method: "GET", path: inSpace + "/tasks/{id}", action: Read, serve: (*call).describeTask,
			summary: "Describe a task", out: durable.TaskInfo{}},
		{method: "POST", path: inSpace + "/tasks/{id}/abort", action: Admin, serve: (*call).abortTask,
			summary: "Abort a task and its children"},
		{method: "POST", path: inSpace + "/tasks/{id}/signals/{signal}", action: Approve, serve: (*call).signal,
			summary: "Send a signal, whose value is the body", in: json.RawMessage{}},
		{method: "GET", path: inSpace + "/documents/{document}", action: Read, serve: (*call).readDocument,
			summary: "Read a shared document", parameters: "key:string", out: friend.RawDocument{}},
		{method: "GET", path: inSpace + "/documents/{document}/events", action: Read, serve: (*call).watchDocument,
			summary: "Watch a shared document", parameters: "key:string", out: eventStream},

		{method: "GET", path: inSpace + "/extensions", action: Read, serve: (*call).listExtensions,
			summary: "List extensions, with their tools and endpoints", out: extensionList{}},
		{method: "POST", path: inSpace + "/extensions/{extension}/{endpoint}", action: Read, serve: (*call).callEndpoint,
			summary: "Call an extension's endpoint", in: json.RawMessage{}, out: json.RawMessage{}},
		{method: "POST", path: inSpace + "/callbacks/{seal}/{token}", guard: (*call).checkSeal, serve: (*call).callback,
			summary: "Hear from the runner that a command has ended"},
	}
}
