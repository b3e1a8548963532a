// What the browser keeps: values that survive a reload, and the random ids among them.

// In "sessionStorage" the value ends with the tab, and in "localStorage" it stays.
export function remembered(name, storage = "sessionStorage") {
  const key = `askwise ${name} ${location.pathname}`;
  let value = null;
  ifAllowed(() => {
    value = JSON.parse(window[storage].getItem(key));
  });
  return {
    get: () => value,
    set(changed) {
      value = changed;
      ifAllowed(() => window[storage].setItem(key, JSON.stringify(value)));
    },
  };
}

function ifAllowed(useStorage) {
  try {
    useStorage();
  } catch {
    // A browser that blocks storage can still interview.
  }
}

// An id or a secret. crypto.randomUUID would not do, because it needs HTTPS.
export function randomHex(byteCount) {
  const bytes = crypto.getRandomValues(new Uint8Array(byteCount));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
