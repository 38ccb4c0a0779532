// Saved conversations. A later version of the database must still open those of version 1.

const VERSION = 1;

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

let database;

async function chats(mode) {
  if (!database) {
    const opening = indexedDB.open("inferna", VERSION);
    opening.onupgradeneeded = () => opening.result.createObjectStore("chats", { keyPath: "id" });
    database = done(opening);
  }
  return (await database).transaction("chats", mode).objectStore("chats");
}

export const all = async () => (await done((await chats("readonly")).getAll())).sort((a, b) => b.updated - a.updated);
export const save = async (chat) => done((await chats("readwrite")).put(chat));
export const remove = async (id) => done((await chats("readwrite")).delete(id));
