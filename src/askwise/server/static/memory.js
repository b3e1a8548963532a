// A value that survives a reload. In "sessionStorage" it ends with the tab, and in "localStorage" it stays.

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
