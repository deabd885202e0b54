//! The agents' todo lists and plans, as tasks.

use std::collections::HashMap;

use sessionlog::tasks::{TaskCompleted, TaskCreated, TaskProgressUpdated, TaskRemoved, TaskStatus};
use sessionlog::{Payload, TaskId};

use crate::loose::{self, Text, first_of, shapes};

/// The tools whose input changes the list.
pub(super) const TOOLS: [&str; 6] =
    ["TodoWrite", "todowrite", "write_todos", "update_plan", "TaskCreate", "TaskUpdate"];

shapes! {
    struct Input<'a> {
        "todos" => todos: Vec<Entry<'a>>,
        "plan" => plan: Vec<Entry<'a>>,
        "taskId" => task_id: Text<'a>,
        "subject" => subject: Text<'a>,
        "description" => description: Text<'a>,
        "status" => status: Text<'a>,
    }

    struct Entry<'a> {
        "content" => content: Text<'a>,
        "step" => step: Text<'a>,
        "description" => description: Text<'a>,
        "status" => status: Text<'a>,
    }
}

struct Task {
    id: TaskId,
    title: String,
    status: TaskStatus,
}

impl Task {
    fn create(id: String, title: &str, notes: &str, events: &mut Vec<Payload>) -> Self {
        let task = Self { id: id.into(), title: title.into(), status: TaskStatus::Pending };
        events.push(TaskCreated::new(title).task_id(&task.id).notes(notes).into());
        task
    }

    fn set_status(&mut self, word: &str, events: &mut Vec<Payload>) {
        let Some(status) = word.parse().ok().filter(|&status| status != self.status) else { return };
        self.status = status;
        events.push(match status {
            TaskStatus::Completed => TaskCompleted::new(&self.id).into(),
            _ => TaskProgressUpdated::new(&self.id).status(status).into(),
        });
    }
}

#[derive(Default)]
pub(super) struct Todos {
    /// The list that `TodoWrite` and `update_plan` replace whole. Its entries have no ids.
    listed: Vec<Task>,
    listed_ever: u64,
    /// The tasks of `TaskCreate` by the agent's id, and how often that id has been given out.
    numbered: HashMap<String, (Task, u64)>,
}

impl Todos {
    /// The events for a call that succeeded. `created_id` is what `TaskCreate` answered.
    pub(super) fn apply(&mut self, tool: &str, input: &str, created_id: &str) -> Vec<Payload> {
        let input: Input = loose::parse(input);
        let mut events = Vec::new();
        match tool {
            "TaskCreate" => self.create(created_id, &input, &mut events),
            "TaskUpdate" => self.update(&input, &mut events),
            "update_plan" => self.replace(&input.plan, &mut events),
            _ => self.replace(&input.todos, &mut events),
        }
        events
    }

    /// An entry whose text is unchanged stays the same task.
    fn replace(&mut self, entries: &[Entry], events: &mut Vec<Payload>) {
        let mut old = std::mem::take(&mut self.listed);
        for entry in entries.iter().filter(|entry| entry.status != "cancelled") {
            let title = first_of([&entry.content, &entry.step, &entry.description]).trim();
            let mut task = match old.iter().position(|task| task.title == title) {
                Some(index) => old.remove(index),
                None if title.is_empty() => continue,
                None => {
                    self.listed_ever += 1;
                    Task::create(format!("todo-{}", self.listed_ever), title, "", events)
                }
            };
            task.set_status(&entry.status, events);
            self.listed.push(task);
        }
        events.extend(old.into_iter().map(|task| TaskRemoved::new(task.id).into()));
    }

    fn create(&mut self, number: &str, input: &Input, events: &mut Vec<Payload>) {
        if number.is_empty() {
            return;
        }
        // The agent's numbers start over once a list is done; ours are never used twice.
        let uses = self.numbered.get(number).map_or(1, |(_, uses)| uses + 1);
        let id = if uses == 1 { number.into() } else { format!("{number}-{uses}") };
        self.numbered
            .insert(number.into(), (Task::create(id, &input.subject, &input.description, events), uses));
    }

    fn update(&mut self, input: &Input, events: &mut Vec<Payload>) {
        let Some((task, _)) = self.numbered.get_mut(&*input.task_id) else { return };
        if input.status == "deleted" {
            return events.push(TaskRemoved::new(&task.id).into());
        }
        if !first_of([&input.subject, &input.description]).is_empty() {
            events.push(
                TaskProgressUpdated::new(&task.id).title(&*input.subject).notes(&*input.description).into(),
            );
        }
        task.set_status(&input.status, events);
    }
}
