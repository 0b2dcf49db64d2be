//! An end of a copy: a node, or the controller itself.

use std::sync::Arc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_bytes::ByteBuf;

use crate::node::agent::copies::Session;
use crate::node::protocol::copy::{CopyRequest, Get};
use crate::node::protocol::{AgentError, Call};
use crate::ssh::remote::{Answer, Remote, nonsense};

/// So many batches are on their way over ssh at once.
const IN_FLIGHT: usize = 8;

#[derive(Clone)]
pub enum Machine<'a> {
    Here(Arc<Session>),
    Node(&'a Remote),
}

impl Machine<'_> {
    pub fn here() -> Self {
        Self::Here(Arc::default())
    }

    pub async fn ask<C: Call<Request = CopyRequest>>(&self, call: C) -> Answer<C::Reply> {
        let request = postcard::to_stdvec(&call.into_request()).expect("a call can be encoded");
        let reply = match self {
            Self::Node(remote) => remote.ask_copy(request).await?,
            Self::Here(session) => {
                let session = session.clone();
                let answer = tokio::task::spawn_blocking(move || session.answer(&request)).await;
                answer
                    .expect("answering does not panic")
                    .map_err(AgentError::from)?
            }
        };
        postcard::from_bytes(&reply).map_err(nonsense)
    }

    /// Hands each batch that this source has queued to `deliver`.
    pub async fn drain(&self, deliver: impl AsyncFn(ByteBuf) -> Answer<()>) -> Answer<()> {
        let mut carriers = FuturesUnordered::new();
        for _ in 0..IN_FLIGHT {
            carriers.push(self.carry(&deliver));
        }
        while let Some(carried) = carriers.next().await {
            carried?;
        }
        Ok(())
    }

    async fn carry(&self, deliver: &impl AsyncFn(ByteBuf) -> Answer<()>) -> Answer<()> {
        loop {
            let batch = self.ask(Get).await?;
            if batch.is_empty() {
                return Ok(());
            }
            deliver(batch).await?;
        }
    }
}
