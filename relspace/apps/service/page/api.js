// Requests to the service, with its token and a time-out.

const SECONDS = 30;
const TOKEN = /^[!-~]+$/; // all that the service allows, and that a header can carry

export class Unauthorized extends Error {}

export async function call(path, body, { token = sessionStorage.token, seconds = SECONDS } = {}) {
  if (token && !TOKEN.test(token)) throw new Unauthorized();
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), 1000 * seconds);
  let response, text;
  try {
    response = await fetch(path, { headers, signal: stop.signal, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    text = await response.text();
  } catch {
    throw Error(stop.signal.aborted ? `The service did not answer within ${seconds} seconds.` : "The service does not answer.");
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 401) throw new Unauthorized();
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (response.ok && isJson) return JSON.parse(text);
  throw Error((isJson && JSON.parse(text).detail) || `The service answered ${response.status}.`);
}
