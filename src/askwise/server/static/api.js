// Paths are relative, so that the page works under any prefix.

// What this tab remembers over a reload. It is gone once the tab is closed.
export function remembered(name) {
  const key = `askwise ${name} ${location.pathname}`;
  let value = null;
  const attempt = (use) => {
    try {
      use();
    } catch {
      // A browser that blocks storage can still interview.
    }
  };
  attempt(() => (value = JSON.parse(sessionStorage.getItem(key))));
  return {
    get: () => value,
    set(changed) {
      value = changed;
      attempt(() => sessionStorage.setItem(key, JSON.stringify(value)));
    },
  };
}

export const token = remembered("token");

export class Refusal extends Error {
  constructor(message, status = 0, field = []) {
    super(message);
    Object.assign(this, { status, field });
  }
}

async function call(path, body) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const post = body && { method: "POST", body: JSON.stringify(body) };
  if (post) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(60_000), ...post }).catch(() => null);
  const content = await response?.json().catch(() => null);
  if (response?.ok && content) return content;
  const silent = "The server did not answer. Nothing is lost: try again.";
  throw new Refusal(typeof content?.detail === "string" ? content.detail : silent, response?.status, content?.field);
}

export const getModel = () => call("v1/model");
export const advise = (request) => call("v1/advise", request);
