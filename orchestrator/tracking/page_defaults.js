// Runs before MLflow's own scripts, on the page that `cachesweep ui` serves.
(() => {
  // A new browser would start on the empty GenAI pages, with a chat panel that pushes a run's description off the screen.
  const defaults = {
    "mlflow.workflowType_v1": '"machine_learning"',
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": "true",
  };
  for (const [key, value] of Object.entries(defaults)) {
    if (localStorage.getItem(key) === null) localStorage.setItem(key, value);
  }

  // MLflow copies a saved view's filter into the address, and then ignores the view of an address that has a filter.
  const copied = ["searchFilter", "orderByKey", "orderByAsc", "startTime", "lifecycleFilter", "modelVersionFilter", "datasetsFilter"];
  const keepSavedView = () => {
    const [path, query] = location.hash.split("?");
    const parameters = new URLSearchParams(query);
    if (!parameters.has("viewStateShareKey")) return;
    copied.forEach((name) => parameters.delete(name));
    history.replaceState(history.state, "", `${path}?${parameters}`);
  };
  keepSavedView();
  addEventListener("popstate", keepSavedView);
})();
