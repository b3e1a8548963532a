// Requests to the server. Paths are relative, so that the pages work under any prefix.

import { Refusal } from "./refusal.js";
import { words } from "./words.js";

const TIMEOUT_MS = 10_000;

// A GET, or with `body` a POST. It gives the reply's JSON, or throws a Refusal.
export async function call(path, { body, token } = {}) {
  const request = { headers: {}, signal: AbortSignal.timeout(TIMEOUT_MS) };
  if (token) request.headers.Authorization = `Bearer ${token}`;
  if (body) {
    request.method = "POST";
    request.body = JSON.stringify(body);
    request.headers["Content-Type"] = "application/json";
  }
  const response = await fetch(path, request).catch(() => null);
  const content = await response?.json().catch(() => null);
  if (response?.ok && content) return content;
  if (typeof content?.detail !== "string") throw new Refusal(words.no_reply);
  throw new Refusal(content.detail, response.status, content.field);
}
